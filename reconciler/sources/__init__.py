"""Reads Fleetkeeper's inputs: a live cluster, a kubectl dump, or the manifests of a change."""
