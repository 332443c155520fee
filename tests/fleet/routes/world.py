"""One of everything, in four scopes. Each name bears its scope's mark, so a leak shows in any reply."""

from dataclasses import dataclass
from types import SimpleNamespace

from django.utils import timezone

from fleet.models import (
    Breaker,
    Cluster,
    DeletionReport,
    Finding,
    Grant,
    Loss,
    Plan,
    QuarantinedVolume,
    Role,
    User,
    Workload,
)
from fleet.models.audit import AuditEntry
from fleet.services.admin import clusters
from fleet.services.admin.accounts import people, tokens
from fleet.services.approvals import purging, standing
from fleet.services.core import credentials
from fleet.services.notices import routes
from fleet.services.plans import proposals
from tests import builders as b
from tests.fleet import staging
from tests.fleet.kubeconfigs import TOKEN, kubeconfig

FLEET, PROD, STAGING = "the fleet", "all of prod", "all of staging"
SHOP, BILLING = "shop", "billing"
PART_OF_PROD, SOMEWHERE = "any part of prod", "anywhere"
MARKS = {
    FLEET: "fleetmark",
    PROD: "nodemark",
    SHOP: "shopmark",
    BILLING: "billingmark",
    STAGING: "stagingmark",
    PART_OF_PROD: "prodmark",
}
PROD_NAME, STAGING_NAME, DUMP_NAME = "prodmark", "stagingmark", "fleetmark-dump"

_WITHIN = {
    FLEET: {FLEET, PROD, SHOP, BILLING, STAGING, PART_OF_PROD, SOMEWHERE},
    PROD: {PROD, SHOP, BILLING, PART_OF_PROD, SOMEWHERE},
    SHOP: {SHOP, PART_OF_PROD, SOMEWHERE},
    BILLING: {BILLING, PART_OF_PROD, SOMEWHERE},
    STAGING: {STAGING, SOMEWHERE},
    None: set(),
}


@dataclass(frozen=True)
class Visitor:
    """What they may do is worked out here, apart from the code under test."""

    role: Role | None = None
    scope: str | None = None
    signed_in: bool = True
    read_only_token: bool = False

    def holds(self, role, scope):
        return scope in _WITHIN[self.scope] and self.role >= role


def build(monkeypatch):
    prod = Cluster.objects.create(
        name=PROD_NAME,
        source=Cluster.Source.INLINE,
        allow_writes=True,
        encrypted_kubeconfig=credentials.encrypt(kubeconfig()),
    )
    other_cluster = Cluster.objects.create(name=STAGING_NAME, source=Cluster.Source.INLINE)
    stage = staging.set_stage(prod, monkeypatch)
    # Many tests share this world, so its last read must count as recent however long they take.
    Cluster.objects.update(policy_overrides=staging.NO_WAITS | {"interval_seconds": 3600})
    boss = people.add(None, "boss", Role.ADMIN)
    clusters.register_upload(None, DUMP_NAME)

    stage.cluster = Cluster.objects.get(pk=other_cluster.pk)
    stage.holds(_contents("shop", "stagingmark"))
    stage.propose(boss, "stagingmark-orphan")

    stage.cluster = prod = Cluster.objects.get(pk=prod.pk)
    stage.holds(
        _contents("shop", "shopmark"), _contents("billing", "billingmark"), staging.lost_volume("nodemark")
    )
    stage.executor = staging.fail
    failed = stage.run(stage.approved(boss, "shopmark-retried"))
    stage.propose(boss, "billingmark-orphan")
    stage.propose(boss, "nodemark", "delete")
    Breaker.objects.update_or_create(cluster=prod, defaults={"reset_at": timezone.now()})
    plan = proposals.propose_fix(boss, stage.finding("shopmark-orphan"), "quarantine")
    person = people.add(None, "fleetmark-person", Role.VIEWER)
    in_shop = {"cluster": prod, "namespace": "shop"}
    scopes = [{"namespaces": [name]} for name in ("nodemark-purging", "nodemark-other")]
    clusters.update(None, prod, policy={"protect": scopes})
    times = dict.fromkeys(("last_seen_at", "noticed_at"), timezone.now())
    return SimpleNamespace(
        stage=stage,
        loss=Loss.objects.create(
            **in_shop, cluster_name=prod.name, **times, volume="shopmark-pv", claim_name="shopmark-lost"
        ).pk,
        deletion=DeletionReport.objects.create(
            **in_shop, **dict.fromkeys(("began_after", "first_seen_at", "last_seen_at", "purge_after"), b.NOW)
        ).pk,
        purge=purging.save(boss, prod, prod.policy.protect[0], PROD_NAME).pk,
        prod=PROD_NAME,
        dump=DUMP_NAME,
        finding=Finding.objects.get(name="shopmark-orphan").pk,
        workload=Workload.objects.get(name="shopmark-web").pk,
        volume=QuarantinedVolume.objects.get(**in_shop).pk,
        plan=plan.pk,
        digest=plan.digest,
        failed=Plan.objects.get(pk=failed.pk).pk,
        entry=AuditEntry.objects.filter(plan_id=plan.pk).get().pk,
        standing=standing.save(boss, rule="stuck-pod", **in_shop).pk,
        route=routes.add(boss, "fleetmark-route", f"json://chat.invalid/{TOKEN}", routes.Conditions()).pk,
        person=person.pk,
        token=tokens.create(None, person, "fleetmark-token")[0].pk,
        grant=people.add(None, "shopmark-person", Role.VIEWER, **in_shop).grants.get().pk,
    )


def user_for(visitor):
    user = User.objects.create_user("visitor")
    if visitor.role:
        name = {FLEET: None, STAGING: STAGING_NAME}.get(visitor.scope, PROD_NAME)
        namespace = visitor.scope if visitor.scope in (SHOP, BILLING) else ""
        cluster = Cluster.objects.filter(name=name).first()
        Grant.objects.create(user=user, role=visitor.role, cluster=cluster, namespace=namespace)
    return user


def _contents(namespace, mark):
    web = b.clone_set(f"{mark}-web", replicas=2, namespace=namespace)
    return [
        b.stored(f"{mark}-orphan", namespace=namespace),
        b.stored(f"{mark}-retried", namespace=namespace),
        b.retained(b.claim(f"{mark}-old", namespace=namespace), since=0),
        web,
        b.pod_group(web, namespace=namespace),
        b.member(web, "a"),
        b.member(web, "b", age=b.DAY),
    ]
