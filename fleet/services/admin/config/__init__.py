"""Keeps the whole fleet's policies, standing approvals and routes in one YAML file: the fleet's file."""
