"""A plan from its proposal to its end."""
