"""Runs Fleetkeeper's own housekeeping: first start, backups, pruning and disk checks."""
