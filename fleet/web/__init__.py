"""The dashboard: plain function views, one file for each family of pages."""
