"""Applies a manifest to its live object in memory, and lists each possible result with what it changes."""

from dataclasses import dataclass, field

from reconciler.controllers.apply.refusals import refusals
from reconciler.controllers.apply.stored import Normalizer, changed_paths, printable
from reconciler.controllers.apply.tools import Applying, Reading
from reconciler.model.kinds import Kind
from reconciler.model.manifest import Json, Manifest


@dataclass(frozen=True)
class Outcome:
    stored: Json = field(repr=False)
    paths: list[str]
    refusals: list[str]
    # Why this result is only a possibility, as in `Reading.doubt`. Empty if there is no doubt.
    doubt: str = ""


class Applied:
    def __init__(
        self, kind: Kind, live: Json, manifest: Manifest | None, base: Manifest | None, *, replaces: bool
    ) -> None:
        """Work out the possible outcomes. With no manifest, the object stays as it is.

        `replaces` says that the tool sends the whole object instead of a patch.
        """
        self._kind = kind
        self.normalizer = Normalizer(kind, str(live["apiVersion"]), live)
        self.before, stored_strays = self.normalizer.normalize(live)
        self.outcomes: list[Outcome] = []
        self.unknown_fields: list[str] = []
        self.replica_managers: list[str] = []
        if manifest is None:
            self._add(self.before, "")
            return
        applying = Applying(live, manifest, base)
        self.replica_managers = applying.owners_of("spec", "replicas")
        strays = self.normalizer.normalize(manifest.body)[1] - stored_strays
        self.unknown_fields = sorted(printable(name) for _, name in strays)
        readings: list[Reading] = applying.readings(replaces=replaces)
        for reading in readings:
            self._add(self.normalizer.normalize(reading.result, strays)[0], reading.doubt)
        # If an unknown field was applied before and is not in the live object, the server drops it. One that
        # was never tried might be kept.
        earlier = applying.last_applied or (base.body if base else {})
        if strays and (untried := strays - self.normalizer.normalize(earlier)[1]):
            doubt = "The server may know these fields, though this release does not."
            self._add(self.normalizer.normalize(readings[0].result, strays - untried)[0], doubt)

    def _add(self, stored: Json, doubt: str) -> None:
        if not any(stored == each.stored and (doubt or not each.doubt) for each in self.outcomes):
            paths = list(changed_paths(self.before, stored))
            refused = list(refusals(self._kind, self.before["spec"], stored["spec"], paths))
            self.outcomes.append(Outcome(stored, paths, refused, doubt))
