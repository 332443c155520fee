"""What Kubernetes and Kruise do next, and nothing of what Fleetkeeper does about it."""
