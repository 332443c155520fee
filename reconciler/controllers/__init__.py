"""Predicts what the controllers of Kubernetes and Kruise do next. Fleetkeeper's response is not here."""
