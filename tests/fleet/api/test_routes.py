import json
from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Cluster
from tests import builders as b
from tests.fleet import staging


def kubeconfig(**user):
    return json.dumps(
        {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": "https://cluster.invalid"}}],
            "users": [{"name": "only", "user": user}],
        }
    )


def first_id(api, path):
    return api.rows(path)[0]["id"]


def propose(api, remedy="quarantine"):
    return api("POST", "plans/", {"finding": first_id(api, "findings/"), "remedy": remedy}, status=201)


def test_a_cluster_is_registered_read_only_and_its_credentials_never_come_back(api):
    made = api("POST", "clusters/", {"name": "eu.1", "kubeconfig": kubeconfig(token="s3cret")}, status=201)
    assert (made["allow_writes"], made["health"], made["policy"]["confirm_seconds"]) == (
        False,
        "pending",
        600,
    )
    assert "s3cret" not in json.dumps([made, api("GET", "clusters/eu.1/"), api.rows("audit/")])
    api("DELETE", "clusters/eu.1/", status=204)
    assert not Cluster.objects.exists()


def test_a_kubeconfig_that_would_run_a_program_is_refused(api):
    body = {"name": "eu", "kubeconfig": kubeconfig(exec={"command": "true"})}
    assert "exec" in api("POST", "clusters/", body, status=400)["detail"]


def test_patch_merges_the_policy(api, cluster):
    api("PATCH", "clusters/prod/", {"policy": {"second_person": True, "confirm_seconds": 5}})
    changed = api("PATCH", "clusters/prod/", {"allow_writes": False, "policy": {"confirm_seconds": None}})
    assert (
        changed["allow_writes"],
        changed["policy"]["second_person"],
        changed["policy"]["confirm_seconds"],
    ) == (False, True, 600)
    assert "no 'confirm'" in api("PATCH", "clusters/prod/", {"policy": {"confirm": 1}}, status=400)["detail"]


def test_a_role_in_one_namespace_shows_the_clusters_health_but_not_its_settings(shop, as_user, shop_admin):
    [seen] = as_user(shop_admin).rows("clusters/")
    assert (seen["health"], seen["identity"], seen["policy"]) == ("ok", "", None)


def test_reconcile_asks_for_a_read(api, cluster):
    api("POST", "clusters/prod/reconcile/", status=202)
    assert Cluster.objects.get().read_requested


def test_a_tripped_breaker_shows_on_its_cluster_until_it_is_reset(stage, api):
    stage.holds(staging.orphans(21))
    assert api("GET", "clusters/prod/")["breaker"]["reason"].startswith("21 of 21 PVCs")
    assert api("POST", "clusters/prod/reset-breaker/")["breaker"] is None


def test_a_claim_can_be_looked_up_within_ones_own_namespace(shop, as_user, shop_admin, neighbour):
    path = "clusters/prod/claim/?namespace=shop&name="
    assert as_user(shop_admin)("GET", path + "scratch")["orphan"] is True
    assert as_user(shop_admin)("GET", path + "data-web-a")["orphan"] is False
    as_user(neighbour)("GET", path + "scratch", status=403)


def test_a_finding_has_the_shape_that_scan_prints(shop, api):
    [finding] = api.rows("findings/", cluster="prod", rule="orphan-claim")
    assert (
        finding["object"].items()
        >= {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "scratch"}.items()
    )
    assert [remedy["name"] for remedy in finding["remedies"]] == ["quarantine", "delete"]
    assert finding["summary"] and finding["evidence"]
    assert api.rows("findings/", cluster="staging") == []


@pytest.mark.parametrize(("verb", "status"), [("snooze", "snoozed"), ("dismiss", "dismissed")])
def test_a_hidden_finding_leaves_the_list_but_keeps_its_address(shop, api, verb, status):
    path = f"findings/{first_id(api, 'findings/')}/"
    until = {"until": timezone.now() + timedelta(days=1)} if verb == "snooze" else {}
    assert api("POST", f"{path}{verb}/", {"reason": "Asking", **until})["status"] == status
    assert (api.rows("findings/"), len(api.rows("findings/", status=status))) == ([], 1)
    assert api("GET", path)["quiet_reason"] == "Asking"
    assert api("POST", f"{path}reopen/")["status"] == "open"


def test_a_preview_and_its_plan_name_the_same_pod(shop, api):
    [workload] = api.rows("workloads/", cluster="prod")
    assert (workload["kind"], workload["namespace"], workload["name"]) == ("CloneSet", "shop", "web")
    preview = api("GET", f"workloads/{workload['id']}/preview/?replicas=1&strategy=")
    assert (preview["removed_pods"], preview["deleted_claims"], preview["stalls"]) == (
        ["web-b"],
        ["data-web-b"],
        False,
    )

    body = {"workload": workload["id"], "replicas": 1, "strategy": "controller"}
    plan = api("POST", "plans/", body, status=201)
    [patch] = [step for step in plan["steps"] if step["action"] == "set-replicas"]
    assert [pod["name"] for pod in patch["parameters"]["pods_to_delete"]] == ["web-b"]
    assert (plan["quarantined_bytes"], plan["confirmation"]) == (10 * b.GIB, "")
    destroying = api("POST", "plans/", body | {"destroy_data": True}, status=201)
    assert (destroying["freed_bytes"], destroying["confirmation"]) == (10 * b.GIB, "web")


def test_a_hold_is_a_plan_and_lifting_none_is_refused(shop, api):
    path = f"workloads/{first_id(api, 'workloads/')}/"
    assert api("POST", f"{path}hold/", status=201)["action"] == "hold-updates"
    api("POST", f"{path}lift-hold/", status=409)


def test_a_plan_from_proposal_to_its_end(shop, api):
    plan = propose(api, "delete")
    path = f"plans/{plan['id']}/"
    assert (plan["state"], plan["obstacles"]) == ("proposed", [])
    assert plan["irreversible"] and all(step["commands"] for step in plan["steps"])
    api("POST", f"{path}approve/", {"digest": "0" * 64, "confirm": "scratch"}, status=409)
    assert (
        "type the name scratch"
        in api("POST", f"{path}approve/", {"digest": plan["digest"]}, status=400)["detail"]
    )
    assert (
        api("POST", f"{path}approve/", {"digest": plan["digest"], "confirm": "scratch"})["approved_by"]
        == "ada"
    )
    assert "Cancel it instead" in api("POST", f"{path}reject/", status=409)["detail"]
    assert api("POST", f"{path}cancel/")["state"] == "cancelled"


def test_a_failed_plan_offers_its_tidying(shop, api, admin):
    shop.executor = staging.fail
    failed = shop.run(shop.approved(admin))
    claim = b.claim()
    retained = staging.quarantined("scratch") | {"status": {"phase": "Bound"}}
    shop.holds(claim, retained)
    assert api("GET", f"plans/{failed.pk}/")["can_tidy"] is True
    tidy = api("POST", f"plans/{failed.pk}/tidy/", status=201)
    assert [(step["action"], step["target"]["name"]) for step in tidy["steps"]] == [
        ("return-policy", "pv-scratch")
    ]


def test_a_hidden_finding_looks_like_one_that_does_not_exist(shop, as_user, neighbour):
    nell, hidden = as_user(neighbour), shop.finding().pk
    replies = [
        nell("POST", "plans/", {"finding": pk, "remedy": "quarantine"}, status=400)
        for pk in (hidden, hidden + 99)
    ]
    assert replies[0] == replies[1]
    nell("POST", "plans/bulk/", {"fixes": [{"finding": hidden, "remedy": "quarantine"}]}, status=400)


def test_bulk_proposal_and_approval(stage, api):
    stage.holds(staging.deletable(3))
    ids = [row["id"] for row in api.rows("findings/")]
    fixes = [
        {"finding": pk, "remedy": remedy}
        for pk, remedy in zip(ids, ["quarantine", "delete", "shred"], strict=True)
    ]
    made = api("POST", "plans/bulk/", {"fixes": fixes})["results"]
    assert [(row["id"], bool(row["plan"])) for row in made] == list(
        zip(ids, [True, True, False], strict=True)
    )

    approvals = [{"plan": row["plan"]["id"], "digest": row["plan"]["digest"]} for row in made[:2]]
    approved, refused = api("POST", "plans/bulk-approve/", {"approvals": approvals})["results"]
    assert (approved["plan"]["state"], refused["plan"]) == ("approved", None)
    assert "destroys data" in refused["reasons"][0]
    assert "fixes.0.remedy" in api("POST", "plans/bulk/", {"fixes": [{"finding": 1}]}, status=400)["detail"]


def test_bulk_rejection(stage, api, operator, admin):
    stage.holds(staging.orphans(2))
    ids = [stage.propose(operator, "scratch-0").pk, stage.approved(admin, "scratch-1").pk]
    rejected, refused = api("POST", "plans/bulk-reject/", {"plans": ids, "reason": "Ours."})["results"]
    assert (rejected["plan"]["state"], rejected["plan"]["message"][-7:]) == ("rejected", ": Ours.")
    assert (refused["plan"], "Cancel it instead" in refused["reasons"][0]) == (None, True)
    assert (
        "Nothing was done" in api("POST", "plans/bulk-reject/", {"plans": [ids[1] + 1]}, status=400)["detail"]
    )


def test_quarantine_gives_plans(shop, api):
    [volume] = api.rows("quarantine/")
    assert (volume["volume"], volume["claim_name"], volume["former_policy"]) == ("pv-old", "old", "Delete")
    path = f"quarantine/{volume['id']}/"
    for body, name in [(None, "old"), ({"claim_name": "again"}, "again")]:
        assert api("POST", f"{path}restore/", body, status=201)["effects"][0]["object"]["name"] == name
    api("POST", f"{path}restore/", {"claim_name": "../secrets"}, status=409)
    purge = api("POST", f"{path}purge/", status=201)
    assert (purge["destroys_data"], purge["confirmation"]) == (True, "old")


def test_the_freeze(shop, api):
    assert api("POST", "freeze/", {"reason": "Incident"}).items() >= {"frozen": True, "by": "ada"}.items()
    assert propose(api)["obstacles"] == ["ada froze the fleet: Incident"]
    api("DELETE", "freeze/", status=204)
    assert api("GET", "freeze/")["frozen"] is False


def test_standing_approvals(shop, api, as_user, neighbour):
    scope = {"cluster": "prod", "rule": "orphan-claim", "namespace": "shop"}
    assert [row["object"]["name"] for row in api.rows("standing-approvals/matches/", **scope)] == ["scratch"]
    assert as_user(neighbour).rows("standing-approvals/matches/", **scope) == []
    saved = api("POST", "standing-approvals/", scope, status=201)
    assert (saved["remedy"], saved["approver"]) == ("quarantine", "ada")
    api("DELETE", f"standing-approvals/{saved['id']}/", status=204)
    assert AuditEntry.objects.filter(action__startswith="standing.").count() == 2
