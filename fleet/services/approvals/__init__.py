"""Decides whether a proposed plan may run: approvals, the checks that they must pass, and safety limits."""
