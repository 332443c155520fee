"""What stands between a proposal and a write."""
