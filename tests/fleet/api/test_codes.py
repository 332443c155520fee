"""Each reason that the API gives has a stable code."""

import re
from pathlib import Path

import pytest

from fleet.services.core.errors import Refused
from reconciler.model.reasons import CODES, Reason
from reconciler.planner.plan import Refusal
from tests.fleet.api.test_routes import first_id, propose


@pytest.mark.parametrize("kind", [Refusal, Refused])
@pytest.mark.parametrize("given", [("It is frozen.",), ("It is frozen.", "Wait."), ("frozen",)])
def test_a_refusal_needs_a_known_code_and_a_sentence(kind, given):
    with pytest.raises(ValueError, match="code"):
        kind(*given)


def test_a_reason_keeps_its_own_code_when_it_is_passed_on():
    refusal = Refused.like(Refusal("volume-wanted", "A pod waits.", Reason("keep-mark", "It is marked.")))
    assert refusal.codes == ("volume-wanted", "keep-mark")
    assert [type(reason) for reason in refusal.reasons] == [str, str]


def test_the_obstacles_of_a_plan_have_the_codes_that_its_approval_is_refused_with(shop, api):
    plan = propose(api)
    assert plan["codes"] == []
    api("POST", "freeze/", {"reason": "An outage"})
    api("PATCH", "clusters/prod/", {"policy": {"second_person": True}})
    shown = api("GET", f"plans/{plan['id']}/")
    assert shown["codes"] == ["second-person", "frozen"]
    refused = api("POST", f"plans/{plan['id']}/approve/", {"digest": plan["digest"]}, status=409)
    assert (refused["reasons"], refused["codes"]) == (shown["obstacles"], shown["codes"])
    approvals = [{"plan": plan["id"], "digest": plan["digest"]}]
    (result,) = api("POST", "plans/bulk-approve/", {"approvals": approvals})["results"]
    assert result["codes"] == shown["codes"]


def test_errors_of_the_planner_the_services_and_the_framework_have_codes(shop, api, client):
    plan = propose(api, "delete")
    approve = f"plans/{plan['id']}/approve/"
    for method, path, body, status, code in [
        ("POST", f"workloads/{first_id(api, 'workloads/')}/lift-hold/", None, 409, "not-paused"),
        ("POST", approve, {"digest": "0" * 64}, 409, "digest-mismatch"),
        ("POST", approve, {"digest": plan["digest"]}, 400, "confirmation-needed"),
        ("POST", approve, {}, 400, "invalid-input"),
        ("GET", "plans/999999/", None, 404, "not-found"),
        ("GET", "nothing/", None, 404, "not-found"),
    ]:
        assert api(method, path, body, status=status)["codes"] == [code]
    assert client.get("/api/v1/plans/").json()["codes"] == ["not-authenticated"]


def test_the_manual_names_only_codes_that_exist():
    manual = (Path(__file__).parents[3] / "docs/api.md").read_text()
    table = manual.split("| Code | What to do |")[1].split("\n\n")[0]
    named = {code for row in table.splitlines()[2:] for code in re.findall("`(.+?)`", row.split("|")[1])}
    assert named and named <= CODES
