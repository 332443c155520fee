"""Manages accounts: their roles, their API tokens and how they sign in."""
