"""Two teams on one cluster, each with a webhook receiver of its own."""

from datetime import UTC, datetime, timedelta

from tests.lab.objects import phase_of
from tests.lab.receiver import Receiver
from tests.lab.waiting import eventually


def test_each_team_hears_its_own_and_an_objection_stops_only_its_own_clean_up(api, lab, namespace, product):
    with Receiver() as shop_chat, Receiver() as search_chat, lab.scratch_namespace() as other:
        lab.patch(lab.get("Namespace", "", namespace), {"metadata": {"labels": {"team": "shop"}}})
        lab.patch(lab.get("Namespace", "", other), {"metadata": {"annotations": {"owner": "search"}}})
        routes = [
            api.post("routes/", {"name": team, "url": chat.url, "owners": [team]})
            for team, chat in (("shop", shop_chat), ("search", search_chat))
        ]
        api.post(f"routes/{routes[0]['id']}/test/")
        assert "This tests the route shop" in shop_chat.heard() and not search_chat.messages

        basket, index = lab.bound_claim(namespace, "basket"), lab.bound_claim(other, "index")
        findings = [api.wait_for_finding("orphan-claim", name, "quarantine") for name in ("basket", "index")]
        assert [each["owner"] for each in findings] == ["shop", "search"]
        kept, cleaned = (
            api.post("plans/", {"finding": each["id"], "remedy": "quarantine"}) for each in findings
        )
        product.cli("user", "add", "sam", "--role", "viewer", "--cluster", "lab", "--namespace", namespace)
        sam = product.client("sam")

        # With no worker the date cannot come before the objection, however slow the machine.
        product.stop()
        product.web = product.wait_until_serving(product.start("web", "--port", product.port))
        due = datetime.now(UTC) + timedelta(seconds=10)
        for plan in (kept, cleaned):
            body = {"digest": plan["digest"], "due_at": due.isoformat()}
            assert api.post(f"plans/{plan['id']}/schedule/", body)["state"] == "scheduled"
        assert sam.send("POST", f"plans/{cleaned['id']}/object/").status_code == 404
        assert sam.post(f"plans/{kept['id']}/object/", {"reason": "Needed in May"})["state"] == "rejected"

        product.stop()
        product.web = product.wait_until_serving(product.start("web", "--port", product.port))
        product.beat = product.start("beat")
        product.restart_worker()
        ended = api.wait_for_end(cleaned)

        assert ended["state"] == "succeeded", ended["message"]
        assert datetime.fromisoformat(ended["started_at"]) >= due
        assert (lab.refresh(index), phase_of(lab.refresh(basket))) == (None, "Bound")
        assert [row["claim_name"] for row in eventually(lambda: api.rows("quarantine/", owner="search"))] == [
            "index"
        ]
        eventually(lambda: "sam objected: Needed in May" in shop_chat.heard(), 120)
        eventually(lambda: "succeeded" in search_chat.heard(), 120)
        announced = f"Scheduled for {due:%Y-%m-%d %H:%M} UTC, unless someone objects"
        assert f"lab/{namespace} (owner shop): {announced}" in shop_chat.heard()
        assert f"lab/{other} (owner search): {announced}" in search_chat.heard()
        assert not any(word in shop_chat.heard() for word in ("index", "search", other))
        assert not any(word in search_chat.heard() for word in ("basket", "shop", namespace))
        for route in routes:
            api.send("DELETE", f"routes/{route['id']}/")
