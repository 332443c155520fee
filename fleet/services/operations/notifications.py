"""News of plans."""

from fleet.services.notices.news import plan_failed, plan_waiting

__all__ = ["plan_failed", "plan_waiting"]
