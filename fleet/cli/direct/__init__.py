"""The commands that keep and restore data with a kubeconfig alone: no server and no database."""
