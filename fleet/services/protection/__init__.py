"""Keeping data whoever deletes its PVC, and recording what was lost."""
