"""What a worker does: read a cluster and act on what it found, or run an approved plan."""
