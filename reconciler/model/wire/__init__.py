"""The workload kinds as the API server sends them."""
