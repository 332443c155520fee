"""The handlers of a restore's steps. `planner/requests/restore/__init__.py` explains their order."""
