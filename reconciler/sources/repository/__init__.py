"""Renders a Git repository before and after a change. It runs programs, so the server never uses it."""
