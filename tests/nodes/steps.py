"""Steps that the tests on real nodes share."""

from tests.lab.objects import name_of
from tests.lab.waiting import eventually


def propose(api, rule, name, remedy):
    finding = api.wait_for_finding(rule, name, remedy)
    return api.post("plans/", {"finding": finding["id"], "remedy": remedy})


def apply(api, plan):
    """Approve a plan, typing whatever name it asks for, and wait until it has succeeded."""
    api.approve(plan, **({"confirm": plan["confirmation"]} if plan["confirmation"] else {}))
    ended = api.wait_for_end(plan, timeout=240)
    assert ended["state"] == "succeeded", ended["message"]
    return ended


def in_quarantine(api, volume):
    """Return a PV's row in the quarantine list, once it has one."""
    [row] = eventually(
        lambda: [row for row in api.rows("quarantine/") if row["volume"] == name_of(volume)], interval=0.5
    )
    return row


def content_of(lab, volume):
    """Return what `lab.write` left on a PV that no pod mounts."""
    return (lab.disk_of(volume) / "content").read_text()
