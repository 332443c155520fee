"""Which PVs may be purged without asking."""

import msgspec
from django.db import models

from fleet.models.mandate import Mandate
from fleet.models.scoped import ScopedQuerySet
from reconciler.model.policy import Scope


class StandingPurge(Mandate):
    """An admin's approval to purge what one scope has kept for its quarantine time. It is no part of the
    policy, so that no edit of a file or a form can begin or widen it."""

    AUDITED_AS = "standing-purge"
    NOUN = "standing purge"

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="standing_purges")
    namespace = models.CharField(max_length=63, blank=True)
    # As they were when it was typed. It ends when either changes.
    saved_scope = models.JSONField()
    quarantine_seconds = models.BigIntegerField()

    objects = ScopedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"the PVs of {self.scope}"

    @property
    def scope(self) -> Scope:
        return msgspec.convert(self.saved_scope, Scope)

    @property
    def terms(self) -> dict[str, object]:
        return {"scope": self.saved_scope, "quarantine_seconds": self.quarantine_seconds}
