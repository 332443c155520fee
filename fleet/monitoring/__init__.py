"""The endpoints for Kubernetes probes and Prometheus: liveness, readiness and metrics."""
