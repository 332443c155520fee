"""What administrators change: clusters and their scopes, the fleet's file, accounts and backups."""
