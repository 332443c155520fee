"""Decides whether a PVC is still wanted, from its users, its labels, its disk and its workload's managers."""
