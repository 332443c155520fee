"""Whether a PVC is wanted: its uses, its marks, where it lives and who manages its workload."""
