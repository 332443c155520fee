"""Looking after Fleetkeeper itself."""
