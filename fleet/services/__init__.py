"""Every state change, each with its audit entry. Pages, API and command line all call these."""
