"""The admission policies that `connect` offers, and that `disconnect` looks for.

A cluster has one of each, whoever installed it. So one that `connect` cannot or may not write is left as it
is with a warning, and stops nothing else.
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

_NO_SCOPE = "The cluster has no scope, so there are no admission policies to give. Add --protect."


class Offer:
    def __init__(self, connection: Connection, registration: str) -> None:
        self._connection, self._registration = connection, registration
        self._found = find_guards(connection)
        # Those that the plan has as ours to write, or as right already.
        self._offered: list[admission.Guard] = []

    def printed(self, policy: Policy) -> list[Manifest]:
        """Return the manifests, and say on standard error what they lack."""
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
    """Return manifests that name the admission policies which the person can see in the cluster."""
    found = find_guards(connection)
    for name, each in found.items():
        if each.error:
            note(f"Warning: If the cluster has the admission policy {name}, it stays: {each.error}")
    return admission.supported_manifests({n: each for n, each in found.items() if not each.error}, Policy())
