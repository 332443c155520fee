"""A real Kubernetes control plane on loopback, and the other real servers that tests talk to."""
