"""Gives tests a `flush` command that can empty the append-only audit log."""
