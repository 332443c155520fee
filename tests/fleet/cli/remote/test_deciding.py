"""`findings`, `fix`, `purge`, `plans`, `approve`, `reject` and `cancel`."""

import pytest
import requests

from fleet.cli.remote import api, deciding
from fleet.models import AuditEntry, Cluster, Plan
from fleet.services.approvals import freezing
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.usefixtures("terminal", "worker")

FIX = ("fix", "pvc/scratch", "-n", "shop")


@pytest.fixture(autouse=True)
def shop(terminal, stage):
    stage.holds(b.left_by_a_run(), staging.quarantined())


def states():
    return [plan.shown_state for plan in Plan.objects.order_by("pk")]


def test_findings_are_listed_from_every_page_under_the_names_that_fix_takes(terminal, stage, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    stage.holds(*staging.orphans(3))

    rows = [line.split()[:4] for line in terminal("findings").stdout.splitlines()[1:]]
    assert sorted(rows) == [["prod", "shop", f"pvc/scratch-{n}", "orphan-claim"] for n in range(3)]
    assert terminal.json("findings", "persistentvolumeclaims/shop/scratch-1")["count"] == 1
    assert "Evidence:" in terminal("findings", "pvc/scratch-1").stdout
    assert terminal("findings", "-n", "billing").output == "No findings.\n"


def test_an_empty_list_is_no_good_news_for_a_cluster_that_was_not_read(terminal, other_cluster):
    shown = terminal("findings", "--cluster", "staging")
    assert "cluster staging may be incomplete" in shown.stderr
    assert shown.stdout == "No findings in what could be read.\n"
    assert "no cluster named stagign" in terminal("findings", "--cluster", "stagign", code=2).stderr


def test_fix_prints_the_plan_asks_and_follows_it(terminal):
    said = terminal(*FIX, typed="y\n").output

    assert said.index("goes into quarantine") < said.index("Approve this plan?") < said.index("succeeded")
    assert Plan.objects.values_list("action", "state", "approved_by__username").get() == (
        "quarantine",
        "succeeded",
        "ada",
    )


@pytest.mark.parametrize(
    ("flags", "answer", "code"),
    [((), {"typed": "n\n"}, 2), ((), {"piped": "y\n"}, 2), (("--dry-run", "--yes"), {}, 0)],
)
def test_without_a_yes_nobody_is_asked_and_nothing_runs(terminal, flags, answer, code):
    assert "Nothing was changed" in terminal(*FIX, *flags, code=code, **answer).output
    assert states() == ["preview"]


def test_a_plan_that_fails_exits_1_and_json_is_alone_on_standard_output(terminal, stage):
    stage.executor = staging.fail
    plan = terminal.json(*FIX, "--yes", code=1)
    assert (plan["state"], plan["message"]) == ("failed", "The step was refused.")


@pytest.mark.parametrize("command", [(*FIX, "--remedy", "delete"), ("purge", "pvc/old")])
def test_destroying_data_takes_the_typed_name_and_yes_is_not_enough(terminal, command):
    name = command[1].partition("/")[2]
    assert f"--confirm {name}" in terminal(*command, "--yes", code=2).stderr
    terminal(*command, "--yes", "--confirm", "other", code=2)
    terminal(*command, "--confirm", name, code=2)
    assert "lost for good" in terminal(*command, typed="y\n", code=2).stdout
    assert states() == ["preview"]

    terminal(*command, typed=f"{name}\n")
    assert states() == ["succeeded"]


def test_a_name_that_fits_several_is_never_guessed(terminal, stage):
    stage.holds(b.stored("scratch"), b.stored("scratch", namespace="billing"))
    refusal = terminal("fix", "pvc/scratch", "--yes", code=2).stderr
    assert "--cluster prod -n shop" in refusal and "--cluster prod -n billing" in refusal
    assert "no open finding" in terminal("fix", "pvc/scratc", "--yes", code=2).stderr
    assert "KIND/NAME" in terminal("fix", "scratch", code=2).stderr
    assert states() == []


@pytest.mark.parametrize("second_person", [False, True])
def test_a_plan_that_its_proposer_may_not_approve_waits_for_someone_who_may(
    terminal, stage, operator, admin, approver, second_person
):
    stage.set_policy(second_person=second_person)
    terminal.act_as(admin if second_person else operator)
    assert "fleetkeeper approve" in terminal(*FIX, "--yes", code=4).stdout
    terminal("approve", "pvc/scratch", "--yes", code=2)
    assert states() == ["proposed"]

    terminal.act_as(approver)
    assert "pvc/scratch" in terminal("plans", "--state", "proposed").stdout
    terminal("approve", "pvc/scratch", "-n", "shop", "--yes")
    assert states() == ["succeeded"]


def test_the_gate_and_the_roles_refuse_as_on_the_page(terminal, admin, viewer):
    freezing.freeze(admin, "Storage incident")
    assert "froze the fleet" in terminal(*FIX, "--yes", code=2).stderr
    terminal.act_as(viewer)
    assert "operator" in terminal(*FIX, "--yes", code=2).stderr
    terminal.act_as(admin, read_only=True)
    assert "read-only" in terminal(*FIX, "--yes", code=2).stderr
    assert states() == ["preview"]


def test_a_purge_is_rejected_by_the_name_of_its_former_pvc(terminal):
    number = terminal.json("purge", "pvc/old", "-n", "shop", "--propose")["id"]
    assert "not in the cluster or" in terminal("reject", number, "-n", "billing", code=2).stderr
    terminal("reject", "pvc/old", "--reason", "Still wanted")

    assert "Rejected by ada: Still wanted" in terminal("plans", number).stdout
    terminal("plans", number, "--follow", code=1)
    assert "state is rejected" in terminal("approve", number, "--yes", code=2).stderr


def test_all_of_a_rules_findings_are_approved_at_once_up_to_the_cap(terminal, stage):
    stage.set_policy(max_objects_per_hour=2)
    stage.holds(*staging.orphans(3), b.stored("kept", annotations={"fleetkeeper.io/keep": "true"}))
    assert "needs --cluster and --rule" in terminal("fix", "--all", "--yes", code=2).stderr
    assert "Name what to fix" in terminal("fix", "--yes", code=2).stderr

    shown = terminal("fix", "--all", "--rule", "orphan-claim", "--cluster", "prod", "--yes", code=1)

    assert "not confirmed yet: 1 finding" in shown.stderr and "max_objects_per_hour" in shown.stderr
    assert states() == ["succeeded", "succeeded", "preview"]


def test_an_approval_whose_reply_is_lost_is_followed_and_not_sent_again(terminal, monkeypatch):
    send, lost = requests.Session.request, []

    def lose_two_replies(session, method, url, **options):
        reply = send(session, method, url, **options)
        if url.endswith("/bulk-approve/") or len(lost) == 1:
            lost.append(method)
            raise requests.ConnectionError
        return reply

    monkeypatch.setattr(requests.Session, "request", lose_two_replies)
    terminal(*FIX, "--yes")

    assert (lost, states()) == (["POST", "GET"], ["succeeded"])
    assert AuditEntry.objects.filter(action="plan.approved").count() == 1


@pytest.mark.parametrize(("fault", "code"), [(requests.ConnectionError, 1), (KeyboardInterrupt, 130)])
def test_an_unanswered_approval_is_left_in_doubt_and_no_more_are_sent(
    terminal, stage, monkeypatch, fault, code
):
    stage.holds(*staging.orphans(3))
    send, posts = requests.Session.request, []

    def break_the_second(session, method, url, **options):
        if url.endswith("/bulk-approve/"):
            posts.append(url)
            if len(posts) == 2:
                raise fault
        return send(session, method, url, **options)

    monkeypatch.setattr(deciding, "APPROVED_AT_ONCE", 1)
    monkeypatch.setattr(requests.Session, "request", break_the_second)
    said = terminal("fix", "--all", "--rule", "orphan-claim", "--cluster", "prod", "--yes", code=code).stderr

    first, second, third = Plan.objects.order_by("pk").values_list("pk", flat=True)
    assert len(posts) == 2 and f"`fleetkeeper cancel {first} {second}`" in said
    assert f"Plan {second} may be approved" in said and f"Plan {second} is not approved" not in said
    assert f"Plan {third} is not approved" in said


def test_ctrl_c_leaves_the_plan_running_and_says_how_to_stop_it(terminal, monkeypatch):
    def interrupt(_seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(deciding, "sleep", interrupt)
    assert "fleetkeeper cancel" in terminal(*FIX, "--yes", code=130).stderr
    assert states() == ["approved"]
    terminal("cancel", "pvc/scratch")
    assert states() == ["cancelled"]


def test_a_cluster_s_text_cannot_drive_the_terminal(terminal):
    Cluster.objects.update(error="\x1b[2Jgone")
    said = terminal("findings").output + terminal("clusters").output
    assert "\x1b" not in said and said.count("\\u001b[2Jgone") == 2
