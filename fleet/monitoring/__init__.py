"""What probes and Prometheus ask: liveness, readiness and metrics."""
