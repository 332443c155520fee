"""Structs for workloads and PVs as the API server sends them ("on the wire"), and their conversion."""
