"""Stand-ins for what the lab does not run: kubelets, a volume provisioner and Kruise.

They move a staged scene along. They are never the proof that a prediction about the real thing is right.
"""
