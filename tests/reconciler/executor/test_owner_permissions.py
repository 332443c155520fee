"""Rollbacks that write an owner reference. The lab's API server enforces the permissions for those."""

import pytest

from reconciler.sources.permissions import role_rules
from tests.lab import manifests as m
from tests.lab.objects import claims_of, name_of
from tests.lab.proxy import FaultProxy, before, fail
from tests.reconciler.executor import scenes, setups
from tests.reconciler.executor.harness import EAGER, MemoryJournal, apply, fix, propose

FINALIZERS = {"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]}
pytestmark = [
    pytest.mark.real,
    pytest.mark.parametrize("may_block", [False, True], ids=["printed role", "wider role"]),
]


@pytest.fixture
def proxy(lab, may_block):
    with FaultProxy(lab, lab.user(role_rules(EAGER, writes=True) + [FINALIZERS] * may_block)) as running:
        yield running


def blocking(lab, manifest):
    [owner] = manifest["metadata"]["ownerReferences"]
    lab.patch(manifest, {"metadata": {"ownerReferences": [owner | {"blockOwnerDeletion": True}]}})
    return owner


def assert_owned_again(lab, manifest, owner, may_block, journal):
    [now] = lab.refresh(manifest)["metadata"]["ownerReferences"]
    assert (now["uid"], now["controller"], now.get("blockOwnerDeletion", False)) == (
        owner["uid"],
        True,
        may_block,
    )
    refusals = [
        entry for entry in journal.entries if entry.call and "blockOwnerDeletion" in entry.call.answer
    ]
    assert bool(refusals) != may_block
    assert "put-back" in {step.state for step in journal.progress.steps}


def test_a_podgroup_is_made_again(lab, namespace, proxy, connection, may_block):
    group = setups.leaked_podgroup(lab, namespace)
    owner, journal = blocking(lab, group), MemoryJournal()
    late = m.pod(namespace, "late", annotations={m.GROUP_ANNOTATION: name_of(group)})
    proxy.on("DELETE", "podgroups", before(lambda: lab.create(late)))

    apply(connection, propose(connection, fix(group, "leaked-podgroup", "delete")), journal=journal)

    assert_owned_again(lab, group, owner, may_block, journal)


def test_a_claim_is_reattached(lab, namespace, proxy, connection, may_block):
    request = scenes.detach_claims(lab, namespace, connection).request
    names = sorted(claims_of(lab.get("Pod", namespace, request.target.name)))
    claims = [lab.get("PersistentVolumeClaim", namespace, name) for name in names]
    owners, journal = [blocking(lab, claim) for claim in claims], MemoryJournal()
    proxy.on("PATCH", "/persistentvolumeclaims/", fail(403), skip=1)

    apply(connection, propose(connection, request), journal=journal)

    assert_owned_again(lab, claims[0], owners[0], may_block, journal)
