"""An export has what its page shows, as text."""

import pytest

from fleet.models import Finding
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import csv_rows


@pytest.fixture
def export(stage, viewer, signed_in):
    stage.set_policy(storage_prices={"fast": 0.5})
    return lambda path: csv_rows(signed_in(viewer).get(path))


def test_findings_have_the_size_of_doomed_data_the_name_of_a_pv_s_pvc_and_a_cost(stage, export):
    released = b.volume(b.claim("old"), policy="Retain", phase="Released")
    stage.holds(b.stored("live", deleted=b.DAY), b.pod(claims=["live"]), released)

    rows = {row["title"]: row for row in export("/findings/?export=csv")}

    assert [rows["live"][name] for name in ("doomed_bytes", "size")] == [str(10 * 2**30), "10 GiB"]
    assert [rows["PV of old"][name] for name in ("size", "monthly_cost")] == ["10 GiB", "5.0"]


def test_freed_and_quarantined_pvs_have_their_pvc_and_cost(stage, export):
    stage.holds(b.left_by_a_run("scratch"), staging.quarantined())
    stage.holds(staging.quarantined())

    [freed], [kept] = export("/savings/?export=volumes"), export("/quarantine/?export=csv")

    assert (freed["claim_name"], freed["how"], freed["monthly_cost"]) == ("scratch", "cleaned-up", "5.0")
    assert (kept["claim_name"], kept["monthly_cost"]) == ("old", "5.0")
    stage.set_policy(storage_prices=None)
    assert export("/savings/?export=volumes")[0]["monthly_cost"] == ""


def test_no_cell_has_a_control_character(stage, export):
    stage.holds(b.stored())
    Finding.objects.update(owner="a\x1b[2J\u202eb\r\nc")
    assert export("/findings/?export=csv")[0]["owner"] == "a\\u001b[2J\\u202eb  c"
