"""CloneSet updates: which will delete claims, and the plans that keep them."""
