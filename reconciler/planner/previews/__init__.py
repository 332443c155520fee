"""What a change would do, pod by pod and PVC by PVC."""
