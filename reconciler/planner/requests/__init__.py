"""The plans that no rule owns."""
