"""Every route, with what it takes and how it answers. A route that is missing here fails the walk."""

import json
from dataclasses import dataclass, field
from datetime import timedelta

from django.utils import timezone

from fleet.models import Role
from tests import builders as b
from tests.fleet.kubeconfigs import TOKEN, kubeconfig
from tests.fleet.routes.world import FLEET, PART_OF_PROD, PROD, SHOP, SOMEWHERE

VIEWER, OPERATOR, APPROVER, ADMIN = Role
MANIFEST = json.dumps(b.clone_set("shopmark-web"))


@dataclass
class Call:
    """`ok` answers whoever holds `role` in `scope`, and 403 everyone else.

    `hidden` answers whoever cannot even see `about`. A `public` call is the same for all.
    """

    method: str
    route: str
    args: tuple = ()
    data: dict = field(default_factory=dict)
    role: Role | None = None
    scope: str | None = None
    about: str | None = None
    ok: int = 200
    hidden: int = 404
    # Where a batch reports each refusal in its reply.
    denied: int = 403
    public: bool = False
    # A POST that only asks, which a read-only token may send.
    only_reads: bool = False

    @property
    def takes_token(self):
        return self.route == "metrics" or (self.route.startswith("api:") and self.route != "api:docs")


def get(route, *args, **options):
    return Call("GET", route, args, **options)


def post(route, *args, **options):
    return Call("POST", route, args, **{"ok": 200 if route.startswith("api:") else 302} | options)


def needs(role, scope, about=None):
    return {"role": role, "scope": scope, "about": about}


def in_shop(role=VIEWER):
    return needs(role, SHOP, about=SHOP)


def on_prod(role, scope):
    return needs(role, scope, about=PART_OF_PROD)


FLEET_ADMIN = needs(ADMIN, FLEET)


def calls(w):
    return [*_accounts(w), *_administration(w), *_pages(w), *_protection(w), *_api(w)]


def _dated(w):
    return {"digest": w.digest, "due_at": timezone.now() + timedelta(days=1)}


def _accounts(w):
    grant = {"name": "boss", "role": VIEWER.value}
    return [
        get("healthz", public=True),
        get("readyz", public=True),
        get("account_login", public=True),
        post("account_login", public=True, ok=400),
        get("openid_connect_login", "sso", public=True, ok=404),
        get("openid_connect_callback", "sso", public=True, ok=404),
        get("sign-in-link", data={"key": "wrong"}, public=True, ok=403),
        post("sign-in-link", public=True, ok=403),
        post("account_logout"),
        get("account"),
        post("account", data=dict.fromkeys(["new_password1", "new_password2"], "a long pass phrase")),
        get("tokens"),
        post("tokens", data={"name": "mine", "days": 1}, ok=200),
        post("token-revoke", w.token, **FLEET_ADMIN, denied=404),
        get("people", **needs(ADMIN, SOMEWHERE)),
        post("grant-revoke", w.grant, **needs(ADMIN, SHOP), denied=404),
        post("people", data=grant | {"role": ADMIN.value}, **FLEET_ADMIN),
        post("people", data=grant | {"name": "new", "add": ""}, **FLEET_ADMIN, ok=200),
        post("person-link", w.person, **FLEET_ADMIN, ok=200),
        post("person-deactivate", w.person, **FLEET_ADMIN),
        post("person-reactivate", w.person, **FLEET_ADMIN),
    ]


def _administration(w):
    credentials, confirm = {"kubeconfig": kubeconfig(), "untested": "on"}, {"confirm": w.prod}
    route = {"name": "new", "url": f"json://chat.invalid/{TOKEN}"}
    prod_admin, fleet_admin = on_prod(ADMIN, PROD), on_prod(ADMIN, FLEET)
    return [
        get("route-list", **FLEET_ADMIN),
        post("route-list", data=route | {"urgency": "info"}, **FLEET_ADMIN),
        post("route-test", w.route, **FLEET_ADMIN),
        post("route-remove", w.route, data={"confirmed": "yes"}, **FLEET_ADMIN),
        get("api:route-list", **FLEET_ADMIN),
        post("api:route-list", data=route, **FLEET_ADMIN, ok=201),
        get("api:route-detail", w.route, **FLEET_ADMIN),
        post("api:route-test", w.route, **FLEET_ADMIN),
        Call("DELETE", "api:route-detail", (w.route,), **FLEET_ADMIN, ok=204),
        get("cluster-add", **FLEET_ADMIN),
        post("cluster-add", data=credentials | {"name": "new"}, **FLEET_ADMIN),
        post("cluster-add", data=credentials | {"test": "yes"}, **FLEET_ADMIN, ok=200),
        get("cluster-upload", **FLEET_ADMIN),
        post("cluster-upload", data={"name": "new"}, **FLEET_ADMIN, ok=400),
        get("cluster-upload-again", w.dump, **needs(ADMIN, FLEET, about=FLEET)),
        post("cluster-upload-again", w.dump, **needs(ADMIN, FLEET, about=FLEET), ok=400),
        get("cluster-settings", w.prod, **prod_admin),
        post("cluster-writes", w.prod, data={"allow": "no"}, **prod_admin),
        post("cluster-labels", w.prod, data={"labels": "a=b"}, **prod_admin),
        post("cluster-policy", w.prod, data={"interval_seconds": 5}, **prod_admin),
        post("cluster-check", w.prod, **prod_admin, ok=200),
        post("cluster-credentials", w.prod, data=credentials, **fleet_admin),
        post("cluster-forget-identity", w.prod, data=confirm, **fleet_admin),
        post("cluster-remove", w.prod, data=confirm, **fleet_admin),
    ]


def _pages(w):
    lists = ["cluster-list", "finding-list", "workload-list", "plan-list", "quarantine-list", "audit-list"]
    standing = {"cluster": w.prod, "rule": "orphan-claim", "namespace": "shop"}
    approval = {"plan": w.plan, "approve": w.plan, f"digest-{w.plan}": w.digest}
    return [
        get("overview"),
        get("glossary"),
        *(get(name, data=q) for name in ("cloneset-list", "claim-list") for q in ({}, {"export": "csv"})),
        *(get(name, data=query) for name in lists for query in ({}, {"export": "csv"})),
        get("audit-list", data={"export": "jsonl"}),
        get("audit-entry", w.entry, **in_shop()),
        get("cluster", w.prod, **on_prod(VIEWER, PART_OF_PROD)),
        get(
            "cluster-claim",
            w.prod,
            data={"namespace": "shop", "claim": "shopmark-orphan"},
            **on_prod(VIEWER, SHOP),
        ),
        get("node-list", w.prod, data={"selector": "!gpu"}, **on_prod(VIEWER, PROD)),
        get("node", w.prod, "node-1", **on_prod(VIEWER, PROD)),
        get("queue-list", w.prod, **on_prod(VIEWER, PROD)),
        get("queue", w.prod, "default", **on_prod(VIEWER, PROD)),
        post("cluster-reconcile", w.prod, **on_prod(OPERATOR, PART_OF_PROD)),
        post("cluster-reset-breaker", w.prod, **on_prod(ADMIN, PROD)),
        get("finding", w.finding, **in_shop()),
        post("finding-propose", w.finding, data={"remedy": "quarantine"}, **in_shop(OPERATOR)),
        post("finding-quiet", w.finding, data={"do": "dismiss", "reason": "x"}, **in_shop(OPERATOR)),
        post("finding-reopen", w.finding, **in_shop(OPERATOR)),
        post("finding-batch", data={"finding": w.finding}, **in_shop(OPERATOR), hidden=409, denied=409),
        get("workload", w.workload, data={"replicas": 1}, **in_shop()),
        post(
            "workload-scale", w.workload, data={"replicas": 1, "strategy": "controller"}, **in_shop(OPERATOR)
        ),
        post("workload-check", w.workload, data={"manifest": MANIFEST}, **in_shop(), ok=200, only_reads=True),
        post("workload-hold", w.workload, **in_shop(OPERATOR)),
        post("workload-lift-hold", w.workload, **in_shop(OPERATOR), ok=409),
        *(get("plan", w.plan, data={"export": what}, **in_shop()) for what in ("", "commands", "effects")),
        get("plan-review", data={"plan": w.plan}),
        post("plan-approve", w.plan, data={"digest": w.digest}, **in_shop(APPROVER)),
        post("plan-approve-many", data=approval, **in_shop(APPROVER), hidden=409, denied=409),
        post("plan-reject-many", data={"chosen": w.plan}, **in_shop(APPROVER), hidden=409, denied=409),
        # Only its requester may.
        post("plan-choose-many", data={"plan": w.plan}, **in_shop(), hidden=409),
        post("plan-queue-many", data={"chosen": w.plan}, **in_shop(OPERATOR), ok=409, hidden=409, denied=409),
        post("plan-schedule", w.plan, data=_dated(w), **in_shop(APPROVER)),
        post("plan-object", w.plan, **in_shop(), ok=409),
        *(get("savings", data=query) for query in ({}, {"export": "csv"}, {"export": "volumes"})),
        post("plan-reject", w.plan, **in_shop(APPROVER)),
        post("plan-cancel", w.plan, **in_shop(APPROVER)),
        post("plan-tidy", w.failed, **in_shop(OPERATOR), ok=409),
        post("plan-again", w.failed, **in_shop(OPERATOR)),
        get("quarantine", w.volume, **in_shop()),
        post("quarantine-restore", w.volume, data={"claim_name": "back"}, **in_shop(OPERATOR)),
        post(
            "quarantine-batch",
            data={"volume": w.volume, "do": "purge"},
            **in_shop(OPERATOR),
            hidden=409,
            denied=409,
        ),
        post("quarantine-forget", w.volume, data={"confirm": "x"}, **in_shop(APPROVER), ok=409),
        post("quarantine-purge", w.volume, **in_shop(OPERATOR)),
        get("standing-list"),
        get("standing-list", data=standing),
        post("standing-save", data=standing, **on_prod(ADMIN, SHOP), hidden=400),
        post("standing-confirm", w.standing, **in_shop(ADMIN)),
        post("standing-remove", w.standing, **in_shop(ADMIN)),
        post("freeze", data={"reason": "x"}, **FLEET_ADMIN),
        post("unfreeze", **FLEET_ADMIN),
        get("api:docs"),
    ]


def _protection(w):
    purging, other = {"namespaces": ["nodemark-purging"]}, {"namespaces": ["nodemark-other"]}
    posted, manage = {"scope": json.dumps(other), "confirm": w.prod}, on_prod(ADMIN, PROD)
    given, whole = needs(ADMIN, PROD, about=PROD), on_prod(VIEWER, PROD)
    new = {"cluster": w.prod, "scope": other, "confirm": w.prod}
    return [
        *(get("loss-list", data=query) for query in ({}, {"export": "csv"})),
        get("protection", w.prod, data={"namespaces": "*"}, **on_prod(VIEWER, PART_OF_PROD)),
        *(post(name, w.prod, data=posted, **manage) for name in ("scope-save", "scope-remove", "purge-save")),
        *(post(name, w.purge, **given) for name in ("purge-confirm", "purge-remove")),
        post("deletion-acknowledge", w.deletion, **in_shop(OPERATOR)),
        get("fleet-protection"),
        get("api:fleet-protection"),
        get("api:loss-list"),
        get("api:loss-detail", w.loss, **in_shop()),
        get("api:protection", w.prod, **on_prod(VIEWER, PART_OF_PROD)),
        post("api:protection-matches", w.prod, data={"scope": purging}, **whole),
        get("api:protection-admission", w.prod, **whole),
        get("api:purge-list"),
        post("api:purge-list", data=new, **manage, ok=201, hidden=400),
        get("api:purge-detail", w.purge, **needs(VIEWER, PROD, about=PROD)),
        post("api:purge-confirm", w.purge, **given),
        Call("DELETE", "api:purge-detail", (w.purge,), **given, ok=204),
    ]


def _api(w):
    lists = ["cluster", "workload", "finding", "plan", "quarantine", "standing", "audit"]
    standing = {"cluster": w.prod, "rule": "orphan-claim", "namespace": "shop"}
    fix, scale = {"finding": w.finding, "remedy": "quarantine"}, {"workload": w.workload, "replicas": 1}
    snooze = {"reason": "x", "until": timezone.now() + timedelta(days=1)}
    approvals = {"approvals": [{"plan": w.plan, "digest": w.digest}]}
    claim = {"namespace": "shop", "name": "shopmark-orphan"}
    return [
        get("metrics"),
        get("api:schema"),
        get("api:not-found", public=True, ok=404),
        *(get(f"api:{name}-list") for name in lists),
        post("api:cluster-list", data={"name": "new", "kubeconfig": kubeconfig()}, **FLEET_ADMIN, ok=201),
        get("api:cluster-detail", w.prod, **on_prod(VIEWER, PART_OF_PROD)),
        Call("PATCH", "api:cluster-detail", (w.prod,), {"allow_writes": False}, **on_prod(ADMIN, PROD)),
        Call("DELETE", "api:cluster-detail", (w.prod,), **on_prod(ADMIN, FLEET), ok=204),
        get("api:cluster-claim", w.prod, data=claim, **on_prod(VIEWER, SHOP)),
        post(
            "api:cluster-check",
            w.prod,
            data={"manifests": MANIFEST},
            **on_prod(VIEWER, SHOP),
            only_reads=True,
        ),
        post("api:cluster-reconcile", w.prod, **on_prod(OPERATOR, PART_OF_PROD), ok=202),
        post("api:cluster-reset-breaker", w.prod, **on_prod(ADMIN, PROD)),
        get("api:cloneset-list"),
        get("api:cloneset-detail", w.workload, **in_shop()),
        get("api:workload-detail", w.workload, **in_shop()),
        get("api:workload-preview", w.workload, data={"replicas": 1}, **in_shop()),
        post("api:workload-hold", w.workload, **in_shop(OPERATOR), ok=201),
        post("api:workload-lift-hold", w.workload, **in_shop(OPERATOR), ok=409),
        get("api:finding-owners"),
        get("api:loss-owners"),
        get("api:quarantine-owners"),
        get("api:finding-detail", w.finding, **in_shop()),
        post("api:finding-snooze", w.finding, data=snooze, **in_shop(OPERATOR)),
        post("api:finding-dismiss", w.finding, data={"reason": "x"}, **in_shop(OPERATOR)),
        post("api:finding-reopen", w.finding, **in_shop(OPERATOR)),
        *(post("api:plan-list", data=body, **in_shop(OPERATOR), ok=201, hidden=400) for body in (fix, scale)),
        post("api:plan-propose-many", data={"fixes": [fix]}, **in_shop(OPERATOR), hidden=400, denied=200),
        post("api:plan-approve-many", data=approvals, **in_shop(APPROVER), hidden=400, denied=200),
        post("api:plan-reject-many", data={"plans": [w.plan]}, **in_shop(APPROVER), hidden=400, denied=200),
        get("api:plan-detail", w.plan, **in_shop()),
        post("api:plan-approve", w.plan, data={"digest": w.digest}, **in_shop(APPROVER)),
        post("api:plan-queue", w.plan, **in_shop(OPERATOR), ok=409),
        post("api:plan-schedule", w.plan, data=_dated(w), **in_shop(APPROVER)),
        post("api:plan-object", w.plan, **in_shop(), ok=409),
        get("api:savings"),
        post("api:plan-reject", w.plan, **in_shop(APPROVER)),
        post("api:plan-cancel", w.plan, **in_shop(APPROVER)),
        post("api:plan-tidy", w.failed, **in_shop(OPERATOR), ok=409),
        post("api:plan-again", w.failed, **in_shop(OPERATOR), ok=201),
        get("api:quarantine-detail", w.volume, **in_shop()),
        post("api:quarantine-restore", w.volume, **in_shop(OPERATOR), ok=201),
        post(
            "api:quarantine-restore-many",
            data={"volumes": [w.volume]},
            **in_shop(OPERATOR),
            hidden=400,
            denied=200,
        ),
        post(
            "api:quarantine-purge-many",
            data={"volumes": [w.volume]},
            **in_shop(OPERATOR),
            hidden=400,
            denied=200,
        ),
        post("api:quarantine-forget", w.volume, data={"confirm": "x"}, **in_shop(APPROVER), ok=409),
        post("api:quarantine-purge", w.volume, **in_shop(OPERATOR), ok=201),
        post("api:standing-list", data=standing, **on_prod(ADMIN, SHOP), ok=201, hidden=400),
        get("api:standing-matches", data=standing, **on_prod(VIEWER, PART_OF_PROD), hidden=400),
        get("api:standing-detail", w.standing, **in_shop()),
        post("api:standing-confirm", w.standing, **in_shop(ADMIN), ok=200),
        Call("DELETE", "api:standing-detail", (w.standing,), **in_shop(ADMIN), ok=204),
        get("api:audit-csv"),
        get("api:audit-jsonl"),
        get("api:audit-detail", w.entry, **in_shop()),
        post(
            "api:protection-scopes", w.prod, data={"scope": {"namespaces": ["new"]}}, **on_prod(ADMIN, PROD)
        ),
        post("api:restore", w.prod, data={"namespace": "shop"}, **on_prod(OPERATOR, SHOP), ok=201),
        get("api:me"),
        get("api:freeze"),
        post("api:freeze", **FLEET_ADMIN),
        Call("DELETE", "api:freeze", **FLEET_ADMIN, ok=204),
    ]
