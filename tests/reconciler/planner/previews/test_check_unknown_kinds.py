"""A kind that nobody has heard of, anywhere on a PVC's chain, is never safe to remove or to change."""

import copy
import random
import string

import pytest

from tests import builders as b
from tests.reconciler.planner.previews.checking import checked

BYSTANDERS = [
    b.node(),
    b.pod("other", namespace="elsewhere"),
    b.stored("other", namespace="elsewhere", policy="Retain"),
]
SEEDS = range(120)


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 10)))


def made_up(rng, **rest):
    spec = {word(rng): rng.choice([rng.randint(1, 9), word(rng), {word(rng): True}]) for _ in range(3)}
    return b.manifest(f"{word(rng)}.{word(rng)}.io/v1", word(rng).title(), word(rng), **spec | rest)


def owns_the_pvc(rng, top):
    return b.stored(owner=top)


def owns_a_set(rng, top):
    db = b.stateful_set(owner=top)
    return [db, b.member(db, 0)]


def owns_a_pod_that_mounts_it(rng, top):
    return [b.pod(claims=["scratch"], owner=top), b.stored()]


def labels_a_set(rng, top):
    db = b.stateful_set(labels={word(rng): top["metadata"]["name"]})
    return [db, b.member(db, 0)]


def labels_a_deployed_pvc(rng, top):
    label = {f"{top['apiVersion'].partition('/')[0]}/name": top["metadata"]["name"]}
    return b.stored(labels=label, annotations={"meta.helm.sh/release-name": "shop"})


def names_the_pvc(rng, top):
    top["spec"]["claimName"] = "scratch"
    return b.stored()


def owns_the_namespace(rng, top):
    top["metadata"].pop("namespace")
    return [b.manifest("v1", "Namespace", "shop", namespace="", owner=top), b.stored()]


def runs_the_storage(rng, top):
    claim, vendor = b.claim(), top["apiVersion"].split(".")[1]
    top["metadata"]["namespace"] = "storage"
    return [claim, b.volume(claim, driver=f"csi.{vendor}.com", policy=rng.choice(["Retain", "Delete"]))]


def owns_a_release(rng, top):
    release = b.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", owner=top)
    return [release, b.stored(annotations={"meta.helm.sh/release-name": "shop"})]


BONDS = [
    *(owns_the_pvc, owns_a_set, owns_a_pod_that_mounts_it, labels_a_set, labels_a_deployed_pvc),
    *(names_the_pvc, owns_the_namespace, runs_the_storage, owns_a_release),
]


def staged(seed):
    """Return a cluster, the made-up resource at the top of a chain in it, and a changed manifest of that."""
    rng = random.Random(seed)
    top = made_up(rng)
    cluster = [BYSTANDERS, BONDS[seed % len(BONDS)](rng, top)]
    for _ in range(rng.randint(0, 2)):
        above = made_up(rng, namespace=top["metadata"].get("namespace", ""))
        top["metadata"]["ownerReferences"] = [b.owner_reference(above)]
        cluster.append(top)
        top = above
    # The credentials may not list its kind. Then only the owner references and the manifests name it.
    cluster += [top] * rng.randint(0, 1)
    changed = copy.deepcopy(top)
    field = rng.choice(sorted(top["spec"]))
    rng.choice([lambda spec: spec.pop(field), lambda spec: spec.update({rng.choice([field, word(rng)]): 0})])(
        changed["spec"]
    )
    return cluster, top, changed


@pytest.mark.parametrize("seed", SEEDS)
def test_removing_or_changing_it_is_never_safe_and_a_note_on_it_is(seed):
    cluster, top, changed = staged(seed)
    group, plural = top["apiVersion"].partition("/")[0], f"{top['kind'].lower()}s"
    definition = b.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}")
    changes = {
        "removed": ([], top),
        "removed with its CRD": ([], [definition, top]),
        "changed": (changed, top),
        "changed, with no base": (changed, None),
    }
    for name, (manifests, base) in changes.items():
        result = checked(manifests, cluster, base)
        assert result.verdict != "safe", name
        assert any(change.costly or change.at_stake for change in result.changes), name
    noted = copy.deepcopy(top)
    noted["metadata"]["annotations"]["example.com/runbook"] = "see the wiki"
    assert checked(noted, cluster, top).verdict == "safe"


@pytest.mark.parametrize("seed", range(len(BONDS)))
def test_a_made_up_kind_off_the_chain_is_safe(seed):
    cluster, top, _ = staged(seed)
    stranger = made_up(random.Random(-seed - 1))
    assert checked([], [cluster, top, stranger], stranger).verdict == "safe"
