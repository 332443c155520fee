"""Stores what the reads of a cluster have shown: its snapshot, findings, workloads, owners and PVs."""
