"""Renders a Git repository before and after a change. It runs programs, so no server uses it."""
