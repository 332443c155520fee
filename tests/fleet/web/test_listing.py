import pytest

from fleet.models import Workload
from fleet.web.common import listing
from tests import builders as b
from tests.fleet.web.pages import HTMX, csv_rows, ids_in, text_of

LISTS = ("/clusters/", "/findings/", "/workloads/", "/plans/", "/quarantine/", "/audit/")
NONSENSE = (
    "page=0",
    "page=-1",
    "page=%C2%B2",
    f"page={'9' * 40}",
    "page=999999999",
    "rows=7",
    "sort=,",
    "sort=password",
    "q=%00",
    f"q={'a+' * 140}",
    "label==",
    f"plan={'9' * 40}",
    "until=9999-12-31&since=0001-01-01",
    "status=delete",
)


@pytest.fixture
def workloads(cluster):
    rows = (Workload(cluster=cluster, kind="CloneSet", name="same", uid=index) for index in range(120))
    return [row.pk for row in Workload.objects.bulk_create(rows)]


def test_pages_hold_each_row_once_even_when_the_order_ties(workloads, viewer, signed_in):
    client = signed_in(viewer)
    pages = [client.get(f"/workloads/?sort=-name&page={page}") for page in (1, 2, 3)]
    assert [pk for page in pages for pk in ids_in(page, "workload")] == workloads[::-1]
    assert "51\N{EN DASH}100 of 120" in text_of(pages[1])
    assert 'href="?sort=-name&amp;page=3"' in pages[1].text
    assert 'rel="next"' not in pages[2].text
    assert "The list ends before this page" in text_of(client.get("/workloads/?page=4"))


def test_a_long_list_is_not_counted_to_its_end_but_is_exported_whole(
    workloads, viewer, signed_in, monkeypatch
):
    monkeypatch.setattr(listing, "COUNT_AHEAD", 100)
    monkeypatch.setattr("fleet.services.core.rows.BATCH", 50)
    client = signed_in(viewer)
    assert "of more than 100" in text_of(client.get("/workloads/"))
    assert [int(row["id"]) for row in csv_rows(client.get("/workloads/?export=csv"))] == workloads


def test_a_search_is_counted_less_far_but_fills_a_long_page(workloads, viewer, signed_in):
    client = signed_in(viewer)
    assert "of more than 100" in text_of(client.get("/workloads/?q=same"))
    assert ids_in(client.get("/workloads/?q=same&rows=200"), "workload") == workloads


def test_a_filter_that_is_not_understood_gives_its_reason_and_no_rows(workloads, viewer, signed_in):
    page = signed_in(viewer).get("/workloads/?label=env in (prod)")
    assert "Write labels like env=prod" in text_of(page)
    assert not ids_in(page, "workload")


def test_a_filter_from_a_link_gets_a_control(viewer, signed_in):
    client = signed_in(viewer)
    assert 'name="node"' not in client.get("/findings/").text
    assert 'name="node" value="n1"' in client.get("/findings/?node=n1").text


@pytest.mark.postgres
@pytest.mark.parametrize("url", LISTS)
def test_no_query_string_breaks_a_list(cluster, viewer, signed_in, url):
    client = signed_in(viewer)
    assert {query: client.get(f"{url}?{query}").status_code for query in NONSENSE} == dict.fromkeys(
        NONSENSE, 200
    )


def test_one_url_gives_the_page_or_its_fragment(viewer, signed_in):
    client = signed_in(viewer)
    page, fragment = client.get("/plans/"), client.get("/plans/", headers=HTMX)
    assert "<html" in page.text
    assert "<html" not in fragment.text
    assert 'id="live"' in fragment.text
    assert "HX-Request" in fragment["Vary"]


def test_a_banner_says_when_no_scheduler_is_alive(viewer, signed_in):
    for headers in ({}, HTMX):
        assert "The scheduler is not running" in text_of(signed_in(viewer).get("/plans/", headers=headers))


def test_a_refresh_after_the_sign_in_has_expired_is_not_sent_to_another_page(db, client):
    response = client.get("/plans/", headers=HTMX)
    assert (response.status_code, "HX-Redirect" in response) == (401, False)


def test_a_suggestion_names_nothing_that_the_person_may_not_see(stage, viewer, neighbour, signed_in):
    stage.holds(b.stored(labels={"team": "payments"}))
    for path in ("/findings/?owner=paymnts", "/savings/?owner=paymnts"):
        told = [text_of(signed_in(user).get(path)) for user in (viewer, neighbour)]
        assert ["Did you mean payments?" in text for text in told] == [True, False]
