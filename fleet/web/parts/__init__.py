"""Findings, plans and previews, arranged for a page."""
