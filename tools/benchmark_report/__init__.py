"""Measures the results in docs/performance.md, and generates its tables and plots."""
