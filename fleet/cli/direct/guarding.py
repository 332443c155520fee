"""`fleetkeeper guard`: prints the admission policies that a cluster supports. It writes nothing."""

from fleet.cli.terminal import fail, note, print_manifests
from reconciler.model import admission
from reconciler.model.policy import Policy
from reconciler.sources.admission import find_guards
from reconciler.sources.connection import Connection


def guard(connection: Connection, policy: Policy, *, as_json: bool) -> None:
    found = find_guards(connection)
    for each in admission.GUARDS:
        has = found[each.name]
        if has.error and not has.api_version:
            fail(f"Cannot tell whether the cluster supports the admission policy {each.name}: {has.error}")
        if caveat := admission.caveat(each, has):
            note(f"Warning: {caveat}")
    retain = admission.RETAIN
    if admission.state_of(retain, found[retain.name], policy) is admission.State.DIFFERENT:
        note(
            f"Warning: The cluster has another {retain.name}, which this one replaces. Name every namespace "
            "to protect, including those that the existing policy covers."
        )
    if not (manifests := admission.supported_manifests(found, policy)):
        fail("The cluster supports no admission policy. Use `fleetkeeper protect`, or a server.")
    print_manifests(manifests, as_json=as_json)
