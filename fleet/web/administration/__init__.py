"""The pages that add a cluster and change its settings."""
