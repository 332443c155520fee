"""What every service needs: roles, the audit log, errors, leases, bulk rows and connections to clusters."""
