"""Maintainer tools. Run each as `python -m tools.NAME` from the root of the checkout."""
