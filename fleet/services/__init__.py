"""Makes every state change, each with its audit entry. The pages, API and command line all call these."""
