"""Applies plans. This package is the only code that writes to a cluster."""
