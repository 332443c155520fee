"""Predicts what the API server stores when kubectl, Helm, Argo CD or Flux applies a manifest."""
