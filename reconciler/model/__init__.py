"""Frozen, typed cluster objects and the Snapshot that indexes them."""
