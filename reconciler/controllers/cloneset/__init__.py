"""Kruise's CloneSet controller: how it scales, and how it updates."""
