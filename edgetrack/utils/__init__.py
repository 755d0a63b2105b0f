"""Utilities for every layer: addresses, files, logging, secrets and threads."""
