"""Proposes plans, moves them from state to state, and records what they achieved."""
