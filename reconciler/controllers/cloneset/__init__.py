"""Models how Kruise's CloneSet controller scales and updates pods."""
