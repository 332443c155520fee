"""Hides live values that may be secret, so that a caller cannot use a check to confirm a guess at them.

A check says whether a manifest differs from the live object. So for such a caller each environment value,
command and argument of the live pod template is replaced before the comparison: by what the base says, or
else by what the manifest says. The result then depends only on what the caller gave.

That assumes that the live value is the given one. It is *unproven* where there is no base, or where
another field manager has since written the field. A second comparison, with those values taken to differ,
shows whether the verdict depends on them.
"""

from collections.abc import Hashable, Iterator
from copy import deepcopy
from typing import Any

from reconciler.controllers.apply.tools import Applying
from reconciler.model.claim_mentions import items
from reconciler.model.manifest import Json, Manifest, dict_at

# The path of a value from the pod spec, as managedFields keys it.
Slot = tuple[Hashable, ...]


def _slots(template: Json) -> Iterator[tuple[Slot, Json, str]]:
    """Yield each slot, with the map that holds its value and the value's name there."""
    for part in ("initContainers", "containers"):
        for container in items(dict_at(template, "spec").get(part)):
            if isinstance(container, dict):
                place = (part, (str(container.get("name")),))
                yield from (
                    ((*place, name), container, name) for name in ("command", "args") if container.get(name)
                )
                for entry in items(container.get("env")):
                    if isinstance(entry, dict) and entry.get("value"):
                        yield (*place, "env", (str(entry.get("name")),), "value"), entry, "value"


def _values(body: Json) -> dict[Slot, Any]:
    return {slot: holder[name] for slot, holder, name in _slots(dict_at(body, "spec", "template"))}


class Veil:
    def __init__(self, live: Json, manifest: Manifest, base: Manifest | None, *, trusting: bool) -> None:
        self._live, self._given = _values(live), _values((base or manifest).body)
        applying = Applying(live, manifest, base)
        self.unproven = {
            slot
            for slot in self._live.keys() & self._given.keys()
            if base is None or applying.owners_of("spec", "template", "spec", *slot)
        }
        self._distrusted = set() if trusting else self.unproven
        self._met: dict[str, int] = {}

    def over(self, template: Json) -> Json:
        """Return a copy of a live pod template, or of a revision's, with its secret values replaced."""
        template = deepcopy(template)
        for slot, holder, name in _slots(template):
            value = holder[name]
            if value == self._live.get(slot) and slot in self._given and slot not in self._distrusted:
                holder[name] = self._given[slot]
            else:
                # Equal values get equal tokens, so revisions that matched each other still do.
                token = f"\0{self._met.setdefault(repr((slot, value)), len(self._met))}"
                holder[name] = token if name == "value" else [token]
        return template
