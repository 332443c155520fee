"""Predicts what a change would do to each pod and each PVC, without making the change."""
