"""What a change of replicas will do, pod by pod and claim by claim. One workload kind a file."""
