"""What cleaning up has saved: `ledger` records it, and `report` adds it up."""
