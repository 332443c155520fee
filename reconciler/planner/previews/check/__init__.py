"""What applying some manifests would destroy. `report.check` is the way in."""
