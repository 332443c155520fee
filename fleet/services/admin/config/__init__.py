"""The whole fleet's policies, standing approvals and routes as one YAML file."""
