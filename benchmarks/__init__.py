"""Measured figures against their targets: `python -m benchmarks`."""
