"""Immutable, typed forms of a cluster's objects, and the Snapshot that indexes them."""
