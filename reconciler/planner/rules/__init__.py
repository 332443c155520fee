"""The rules that report findings, one in each file. Each file defines RULE, which `catalog.py` loads."""
