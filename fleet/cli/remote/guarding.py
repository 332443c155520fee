"""Installs the admission policies for `connect`, and finds them for `disconnect`.

A cluster has only one of each policy, whoever installed it. If `connect` cannot or may not write one, it
warns, leaves that policy as it is, and carries on.
"""

from collections.abc import Iterator

from fleet.cli.plan_report import PlanText
from fleet.cli.terminal import note
from reconciler.executor import access
from reconciler.executor.manifests import Manifest
from reconciler.model import admission
from reconciler.model.policy import Policy
from reconciler.sources.admission import find_guards
from reconciler.sources.connection import Connection

_NO_SCOPE = (
    "The cluster has no protection scope, so there are no admission policies to install. Add --protect."
)


class Offer:
    def __init__(self, connection: Connection, registration: str) -> None:
        self._connection, self._registration = connection, registration
        self._found = find_guards(connection)
        # The policies that the plan will write, or found to be up to date.
        self._offered: list[admission.Guard] = []

    def printed(self, policy: Policy) -> list[Manifest]:
        """Return the policies' manifests, and warn on standard error of anything that they cannot cover."""
        for warning in self._caveats() if policy.protect else [_NO_SCOPE]:
            note(f"Warning: {warning}")
        return admission.supported_manifests(self._found, policy) if policy.protect else []

    def plan(self, policy: Policy) -> PlanText:
        if not policy.protect:
            return PlanText("", (), (), (), [_NO_SCOPE])
        steps, warnings = [], []
        for guard in admission.GUARDS:
            found = self._found[guard.name]
            if found.error or not found.api_version:
                continue
            try:
                changes = access.changes(self._connection, self._manifests(guard, policy), self._registration)
            except access.NotOurs as error:
                warnings.append(str(error))
                continue
            self._offered.append(guard)
            if any(each.verb != "keep" for each in changes):
                verb = "Update" if found.policy_spec else "Install"
                steps.append(f"{verb} the admission policy {guard.name}. {guard.purpose}.")
        notes = ["To go without the admission policies, add --no-guard."] * bool(steps)
        return PlanText("", steps, (), notes, [*self._caveats(), *warnings])

    def apply(self, policy: Policy) -> None:
        for guard in self._offered:
            access.grant(self._connection, self._manifests(guard, policy), self._registration)

    def _manifests(self, guard: admission.Guard, policy: Policy) -> list[Manifest]:
        return admission.manifests(guard, self._found[guard.name].api_version, policy)

    def _caveats(self) -> Iterator[str]:
        for guard in admission.GUARDS:
            found = self._found[guard.name]
            if found.error:
                yield f"The admission policy {guard.name} cannot be read, so it is left out: {found.error}"
            elif caveat := admission.caveat(guard, found):
                yield caveat


def installed(connection: Connection) -> list[Manifest]:
    """Return manifests for `disconnect` to look up: those of the policies that the person may read."""
    found = find_guards(connection)
    for name, each in found.items():
        if each.error:
            note(f"Warning: If the cluster has the admission policy {name}, it stays: {each.error}")
    return admission.supported_manifests({n: each for n, each in found.items() if not each.error}, Policy())
