"""What a random namespace is made of.

A situation is a generator of four acts. All namespaces play one, and the cluster catches up, before the next:

1. Start. Pods can go only to the namespace's own node.
2. Grow. Pods can go only to the shared nodes, which never fail.
3. Trouble. The own node has just met its fate.
4. Change. Someone starts a rollout or a scale-down, which the trouble may stall.

Whatever the first two acts yield may become the top of an owner chain.
"""

from tests.lab import manifests as m
from tests.lab.objects import name_of, uid_of
from tests.random_plans.sites import EVERY_NODE, missing_is_fine

SITUATIONS = {}


def situation(weight):
    def register(stage):
        SITUATIONS[stage] = weight
        return stage

    return register


@situation(5)
def stateful_set(site):
    lab, name, size = site.lab, site.name("db"), site.random.randint(2, 3)
    stall = site.pick(pod=3, deleted_claim=2)
    fields = {
        "storage_class": site.pick(network=1, local=1) if stall == "pod" else "network",
        "podManagementPolicy": site.pick(OrderedReady=5, Parallel=1),
        "persistentVolumeClaimRetentionPolicy": {
            "whenScaled": site.pick(Delete=5, Retain=1),
            "whenDeleted": site.pick(Delete=1, Retain=1),
        },
    }
    made = lab.create(m.statefulset(site.namespace, name, pod=site.pod_fields(ephemeral=0.3), **fields))
    site.tell(made, size, *fields.values(), f"stalled by {stall}")
    yield
    [first] = lab.pods_of(made)
    site.change(made, {"replicas": size})
    holder = _holder(site, f"data-{name}-0") if stall == "deleted_claim" else None
    yield [first, *(next(holder) if holder else [])]
    if holder:
        next(holder, None)
        lab.delete(lab.get("PersistentVolumeClaim", site.namespace, f"data-{name}-0"))
        lab.delete(first, grace=0)
    else:
        site.strand(first)
    yield
    _change(site, made, size, scale_down=5, rollout=2)


@situation(7)
def cloneset(site):
    lab, size = site.lab, site.random.randint(2, 4)
    paused = site.chance(0.45)
    fields = {
        "storage_class": site.pick(network=2, local=1),
        "scaleStrategy": {"disablePVCReuse": site.chance(0.2)},
        "updateStrategy": {
            "type": site.pick(ReCreate=3, InPlaceIfPossible=1),
            "partition": site.random.choice([0, 0, 1, "50%"]),
            "paused": paused,
        },
        "annotations": {"fleetkeeper.io/hold": "0"} if paused and site.chance(0.7) else {},
    }
    made = lab.create(m.cloneset(site.namespace, site.name("web"), pod=site.pod_fields(0.3), **fields))
    site.tell(made, size, *fields.values())
    yield
    [first] = lab.pods_of(made)
    site.change(made, {"replicas": size})
    yield [first]
    if not paused or site.chance(0.3):
        site.strand(first)
    yield
    _change(site, made, size, scale_down=1, rollout=5)


@situation(5)
def deployment(site):
    """Its new pods cannot start, so its old ones keep their ephemeral PVCs for now."""
    lab, size = site.lab, site.random.randint(1, 3)
    # The scheduler does not count the pods of a node that is gone.
    stall = site.pick(quarantined_claim=3, crowded_out=0 if site.node_fate == "gone" else 3, broken_image=1)
    strategy = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": site.random.choice([1, "100%"])}}
    fields = site.pod_fields(ephemeral=1)
    made = m.deployment(site.namespace, site.name("api"), size, pod=fields, strategy=strategy)
    site.tell(made, size, f"stalled by {stall}")
    if stall == "quarantined_claim":
        obstacle = lab.create(m.claim(site.namespace, site.name("models")))
        change = {"volumes": [*fields["volumes"], m.claim_volume("models", name_of(obstacle))]}
    elif stall == "crowded_out":
        obstacle = lab.create(m.deployment(site.namespace, site.name("hog"), pod=site.pod_fields()))
        [topology] = EVERY_NODE
        apart = {"labelSelector": obstacle["spec"]["selector"], "topologyKey": topology}
        change = {
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        }
    else:
        change = {"containers": [{"name": "app", "image": "app.invalid/broken:1"}]}
    yield
    made = lab.create(made)
    yield
    if stall == "quarantined_claim":
        site.quarantine(obstacle)
    elif stall == "crowded_out" and site.node_fate == "dead":
        site.change(obstacle, {"replicas": 0})
    yield
    site.change_template(made, **change)


@situation(4)
def job(site):
    """It fails, and may then expire, as soon as one pod has failed and none is left terminating."""
    lab, name = site.lab, site.name("train")
    pod = m.pod_spec() | site.pod_fields(ephemeral=0.7) | {"restartPolicy": "Never"}
    fields = {"podReplacementPolicy": site.pick(TerminatingOrFailed=2, Failed=1)}
    fields |= {"ttlSecondsAfterFinished": 0} if site.chance(0.6) else {}
    spec = {"template": {"spec": pod}, "backoffLimit": 0, "parallelism": 1}
    made = lab.create(m.manifest("batch/v1", "Job", site.namespace, name, spec, **fields))
    neighbour = lab.create(m.pod(site.namespace, site.name("neighbour"), **site.pod_fields()))
    site.tell(made, fields)
    yield
    [first] = lab.pods_of(made)
    site.change(made, {"parallelism": site.random.randint(1, 3)})
    yield [made, made, first]
    if site.node_fate != "alive":
        # The neighbour's fence takes the Job's pod too.
        site.strand(neighbour if site.chance(0.35) else first)
    yield


@situation(3)
def lone_pod(site):
    made = site.lab.create(m.pod(site.namespace, site.name("app"), **site.pod_fields(ephemeral=0.5)))
    yield [made]
    yield
    site.strand(made)
    yield


@situation(2)
def deleted_claim(site):
    claim = site.lab.create(m.claim(site.namespace, site.name("cache")))
    yield [claim]
    holder = _holder(site, name_of(claim))
    yield next(holder)
    next(holder, None)
    site.lab.delete(claim)
    yield


@situation(3)
def leftover(site):
    """Something that nothing uses, though it may own what is in use."""
    lab, kind = site.lab, site.pick(orphan=3, quarantined=3, replaced=1, retained=1, podgroup=2)
    if kind == "podgroup":
        owner = lab.create(m.workload("apps/v1", "ReplicaSet", site.namespace, site.name("old"), 0))
        made = lab.create(m.podgroup(site.namespace, f"podgroup-{uid_of(owner)}", owner=owner))
    else:
        made = lab.create(m.claim(site.namespace, site.name("scratch")))
    site.tell(made, kind)
    yield
    if kind == "retained":
        site.retain(made)
    if kind == "replaced":
        site.quarantine(made)
        lab.wait_gone(made)
        made = lab.create(m.claim(site.namespace, name_of(made)))
    yield [site.quarantine(made) if kind == "quarantined" else made]
    yield


def _holder(site, claim_name):
    """Two acts: a pod that mounts the PVC, which then finishes unless it is a Deployment's."""
    lab, name = site.lab, site.name("backup")
    if site.chance(0.5):
        site.tell(lab.create(m.deployment(site.namespace, name, claims=[claim_name])), f"holds {claim_name}")
        yield []
    else:
        pod = lab.create(m.pod(site.namespace, name, claims=[claim_name]))
        site.tell(pod, f"finished, holds {claim_name}")
        yield [pod]
        with missing_is_fine():
            lab.finish_pod(pod)


def _change(site, workload, size, **weights):
    change = site.pick(nothing=1, both=1, **weights)
    site.tell(workload, f"change: {change}")
    if change in ("scale_down", "both"):
        site.change(workload, {"replicas": site.random.randint(1, size - 1)})
    if change in ("rollout", "both"):
        site.change_template(workload)
