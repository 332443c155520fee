"""Totals, savings, trends, previews and checks, worked out from what is stored."""
