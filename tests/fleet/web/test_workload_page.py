import pytest
from django.urls import reverse

from fleet.models import Plan, Workload
from fleet.web.parts import preview_parts
from reconciler.model import kinds
from reconciler.planner.request import HoldUpdates, LiftHold, Scale
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import HELD, managed, web


@pytest.fixture
def url(stage):
    def of(manifests, route="workload"):
        stage.holds(manifests)
        return reverse(route, args=[Workload.objects.get(name=manifests[0]["metadata"]["name"]).pk])

    return of


def test_both_strategies_stand_side_by_side_and_only_the_one_that_ends_can_be_planned(
    url, signed_in, operator
):
    page = signed_in(operator).get(url(web(5, 5, 5, 5, partition=10)), {"replicas": 10})
    own, healthy = page.context["view"].sides
    assert (own.preview.outcome.running, healthy.preview.outcome.running) == (8, 10)
    assert "The controller stops at 13 pods" in page.text
    assert "The partition of 10 asks for 10 pods on the old revision, but 5 would be left" in page.text
    assert 'id="propose-keep-healthy"' in page.text
    assert 'id="propose-controller"' not in page.text


def test_a_viewer_gets_the_preview_and_no_button(url, signed_in, viewer):
    page = signed_in(viewer).get(url(web(new=3)), {"replicas": 1})
    assert "Removes 2 running pods" in page.text
    assert reverse("workload-scale", args=[Workload.objects.get().pk]) not in page.text
    assert 'id="hold-updates"' not in page.text


@pytest.mark.parametrize("route", ["workload", "workload-scale", "workload-hold", "workload-lift-hold"])
def test_another_team_finds_nothing(url, signed_in, neighbour, route):
    client = signed_in(neighbour)
    send = client.get if route == "workload" else client.post
    assert send(url(web(new=1), route)).status_code == 404


@pytest.mark.parametrize("replicas", ["", "-1", "ten", "1.5", "9" * 5000, "2147483648", "\x00"])
def test_a_bad_size_is_explained_in_place(url, signed_in, viewer, replicas):
    page = signed_in(viewer).get(url(web(new=1)), {"replicas": replicas})
    assert (page.status_code, "Replicas: " in page.text, "view" in page.context) == (200, True, False)


def test_what_has_no_preview_says_why(url, stage, signed_in, viewer):
    client = signed_in(viewer)
    assert "No ReplicaSet of Deployment" in client.get(url([b.workload("Deployment", "api")])).text
    stage.unread = [kinds.POD]
    assert "pods could not be read" in client.get(url(web(new=1))).text


@pytest.mark.parametrize(
    ("manifests", "route", "form", "expected"),
    [
        (
            web(new=2),
            "workload-scale",
            {"replicas": 1, "strategy": "keep-healthy"},
            (Scale, 1, "keep-healthy"),
        ),
        (
            web(new=2),
            "workload-scale",
            {"replicas": 0, "strategy": "controller", "destroy_data": "on"},
            (Scale, 0, "controller", True),
        ),
        (web(new=2), "workload-hold", {}, (HoldUpdates,)),
        (web(new=2, **HELD), "workload-lift-hold", {}, (LiftHold,)),
    ],
)
def test_each_button_proposes_its_plan(url, signed_in, viewer, operator, manifests, route, form, expected):
    address = url(manifests, route)
    assert signed_in(viewer).post(address, form).status_code == 403
    response = signed_in(operator).post(address, form)
    plan = Plan.objects.get()
    assert response.url == reverse("plan", args=[plan.pk])
    assert plan.detail.request == expected[0](b.ref(manifests[0]), *expected[1:])


def test_under_gitops_it_shows_the_lines_to_commit(url, signed_in, operator):
    fields = {"f:replicas": {}, "f:updateStrategy": {"f:paused": {}}}
    page = signed_in(operator).get(url(managed(web(new=2), "argocd-controller", fields)), {"replicas": 1})
    assert "<code>spec.replicas: 1</code>" in page.text
    assert "<code>spec.updateStrategy.paused: true</code>" in page.text
    assert "Retain the PVs at risk" in page.text
    assert 'id="hold-updates"' not in page.text


def test_text_from_the_cluster_stays_text(url, signed_in, viewer):
    owner = b.workload("Operator", "`<img src=x>`")
    page = signed_in(viewer).get(
        url(web(new=2, owner=owner, pods={"new0": {"node": "<img>"}})), {"replicas": 0}
    )
    assert "&lt;img src=x&gt;" in page.text
    assert "<img src=x" not in page.text
    assert "<img>" not in page.text


def test_a_large_set_is_counted_and_every_pod_is_still_in_the_picture(url, signed_in, viewer):
    view = signed_in(viewer).get(url(web(new=150)), {"replicas": 100}).context["view"]
    picture = view.sides[0].picture
    assert (len(picture), picture[-1][0]) == (preview_parts.MOST_NODES + 1, "126 other nodes")
    assert sum(int(chip.text.split()[0]) for _, [chips] in picture for chip in chips) == 150
    assert [chips[0].look.label for _, chips in view.pods[49:51]] == ["Removed", "Stays"]
    assert view.more_pods == 50


def test_with_the_replicas_unchanged_it_shows_no_figure_that_could_pass_for_good_news(url, viewer, signed_in):
    path, client = url(web(new=2)), signed_in(viewer)
    assert "Lower the number above" in (text := client.get(path).text) and "Data it would destroy" not in text
    assert "Data it would destroy" in client.get(path, {"replicas": 1}).text


@pytest.mark.parametrize(
    ("make", "suffix", "shown"), [(b.stateful_set, 0, "web-0"), (b.clone_set, 24567, "24567")]
)
def test_an_ordinal_is_shown_with_its_sets_name_and_a_random_suffix_alone(
    url, signed_in, viewer, make, suffix, shown
):
    owner = make("web", replicas=1)
    view = signed_in(viewer).get(url([owner, *b.member(owner, str(suffix))]), {"replicas": 0}).context["view"]
    assert [chip.text for _, cells in view.sides[0].picture for chips in cells for chip in chips] == [shown]
