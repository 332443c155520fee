import re
from pathlib import Path

import pytest
import yaml

from fleet.models import AuditEntry, Cluster, FleetFile, Plan, Role, Route, StandingApproval, StandingPurge
from fleet.services.admin import clusters, scopes
from fleet.services.admin.config import applying, exporting
from fleet.services.approvals import authority, purging, standing
from fleet.services.core import credentials
from fleet.services.core.errors import Invalid, Refused
from fleet.services.notices import routes
from tests import builders as b
from tests.fleet.staged_reads import tables_written
from tests.lab.product import Product

pytestmark = pytest.mark.postgres

EXAMPLE = re.search(
    r"```yaml\n(.*?)```", (Path(__file__).parents[5] / "docs/fleet-file.md").read_text(), re.S
)[1]
URLS = {"SHOP_CHAT_URL": "json://chat.invalid/s3cret", "PAGER_URL": "json://pager.invalid/s3cret"}


def apply(text=EXAMPLE, environment=URLS, **options):
    return applying.apply(text.encode(), environment, **options).changes


def add(name, **labels):
    return clusters.register(None, name, Cluster(source=Cluster.Source.INLINE), labels=labels)


def approvals(name):
    return sorted((row.namespace, row.state) for row in StandingApproval.objects.filter(cluster__name=name))


def everything():
    return [
        list(model.objects.values()) for model in (Cluster, StandingApproval, Route, FleetFile, AuditEntry)
    ]


def test_a_file_for_40_clusters_applies_and_applies_again_with_no_change(admin):
    for number in range(39):
        add(f"c{number}", env="prod" if number < 10 else "dev")
    add("payments", env="prod")
    before = everything()

    foreseen = apply(dry_run=True)
    assert everything() == before
    assert apply() == foreseen and "~ cluster c0: second_person: false -> true" in foreseen

    policies = {cluster.name: cluster.policy for cluster in Cluster.objects.all()}
    assert {name for name, policy in policies.items() if policy.second_person and policy.protect} == {
        "payments",
        *(f"c{number}" for number in range(10)),
    }
    assert {(p.max_bytes_per_hour, p.storage_prices["gp3"]) for p in policies.values()} == {
        (2 * 1024**4, 0.08)
    }
    assert approvals("c20") == [("ci", "active"), ("preview-*", "active")]
    assert (approvals("c0")[0], approvals("payments")) == (("ci", "unconfirmed"), [])
    assert credentials.decrypt(Route.objects.get(name="pager").encrypted_url) == URLS["PAGER_URL"]
    assert AuditEntry.objects.get(action="config.applied").data["changes"] == foreseen
    assert "s3cret" not in str(everything()) + exporting.export()

    with tables_written() as written:
        assert apply() == apply(exporting.export(), {}) == []
    assert written == set()


def test_a_cluster_that_is_added_or_labelled_later_gets_its_settings(admin):
    apply()
    assert add("new", env="prod").policy.maintenance_windows and approvals("new")[0] == ("ci", "unconfirmed")
    assert clusters.register_upload(None, "dump").policy.storage_prices and approvals("dump") == []

    cluster = add("dev")
    clusters.update(None, cluster, policy={"interval_seconds": 5, "excluded_namespaces": ["mine"]})
    clusters.update(None, cluster, labels={"env": "prod"})
    assert cluster.policy.protect and cluster.policy.excluded_namespaces == ("mine",)
    clusters.update(None, cluster, labels={})
    assert (cluster.policy.maintenance_windows, cluster.policy.interval_seconds) == ((), 5)
    assert cluster.policy.second_person


def test_no_change_of_labels_ends_a_scope_and_an_apply_says_that_it_does(admin):
    apply()
    cluster = add("dev")
    scopes.save(None, cluster, scopes.checked({"namespaces": ["mine"]}))
    for labels in ({"env": "prod"}, {}, {"env": "prod"}, {}):
        clusters.update(None, cluster, labels=labels)
        assert list(map(str, cluster.policy.protect)) == ["mine", "shop-*"]

    clusters.update(None, cluster, policy={"second_person": False})
    assert any(line.startswith("~ cluster dev: protect: ") and line.endswith("-> []") for line in apply())


def test_labels_move_standing_approvals_too(admin):
    apply(
        "overrides: [{cluster_labels: {gpu: true}, standing_approvals: [{rule: stuck-pod, approver: ada}]}]"
    )
    cluster = add("one", gpu="true")
    assert approvals("one") == [("", "active")]
    clusters.update(None, cluster, labels={})
    assert approvals("one") == []


def test_an_export_holds_what_was_done_by_hand_and_an_apply_undoes_it(admin):
    one, two = add("one"), add("two")
    for cluster in (one, two):
        clusters.update(None, cluster, policy={"interval_seconds": 5})
    clusters.update(None, one, policy={"excluded_namespaces": ["2024", "null"]})
    for namespace in ("", "shop"):
        standing.save(admin, two, "stuck-pod", namespace)
    routes.add(None, "by-hand", "json://chat.invalid", routes.Conditions(owners=("Équipe: 1",)))
    before, exported = everything()[:3], exporting.export()

    assert yaml.safe_load(exported)["defaults"] == {"policy": {"interval_seconds": 5}}
    apply(exported, {})
    assert everything()[:3] == before and exporting.export() == exported

    assert "- cluster two: standing approval of stuck-pod in shop, by ada" in apply("version: 1")
    assert [cluster.policy_overrides for cluster in Cluster.objects.all()] == [{}, {}]
    assert (StandingApproval.objects.count(), Route.objects.get().name) == (0, "by-hand")


def test_routes_follow_their_variables_and_leave_with_the_file(admin):
    apply()
    assert apply(environment=URLS | {"PAGER_URL": "json://other.invalid"}) == [
        "~ route pager: another URL, to JSON"
    ]
    assert apply(EXAMPLE.partition("  - name: pager")[0]) == ["- route pager"]


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("second_person: true", "second_persn: true", "no such field"),
        ("second_person: true", "second_person: maybe", "Expected true or false"),
        ("[kube-*]", "[Kube]", "a glob such as"),
        ("2Ti", "lots", "Expected a whole number"),
        ("0.08}", "cheap}", "Expected a number"),
        ("- Sat,Sun 02:00-06:00 Europe/Berlin", "- weekends", "Write a window"),
        ("[shop-*]", "[]", "length >= 1"),
        ("[preview-*, ci]", "[]", "length >= 1"),
        ("[preview-*, ci]", "", "Expected a list"),
        ("rule: orphan-claim", "rule: lost-volume", "loses no data"),
        ("approver: ada", "approver: vera", "no admin named vera"),
        ("approver: ada", "approver: sam", "sam is not an admin of preview-"),
        ("clusters: [payments]", "clusters: []", "needs cluster_labels or clusters"),
        ("url_env: PAGER_URL", "url_env: MISSING", "is not set"),
        ("url_env: PAGER_URL", "url: json://pager.invalid/s3cret", "must not contain a URL"),
        ("url_env: PAGER_URL", "url_env: json://pager.invalid/s3cret", "must not contain a URL"),
        ("name: pager", "name: shop", "given twice"),
        ("urgency: urgent", "urgency: high", "It cannot be 'high'"),
        ("urgency: urgent", "name: again", "key is repeated"),
        ("routes:", "version: 1\nroutes:", "key is repeated"),
        ("    urgency: urgent", "\turgency: urgent", "not valid YAML"),
        ("urgency: urgent", "urgency: \x01", "not valid YAML"),
        ("version: 1", "version: 2", "version"),
    ],
)
def test_a_bad_file_changes_nothing_and_names_its_line(admin, viewer, shop_admin, right, wrong, said):
    add("a-first")
    if "sam" in wrong:
        clusters.remove(None, Cluster.objects.get(name="a-first"))
    before, line = everything(), EXAMPLE[: EXAMPLE.index(right)].count("\n") + 1
    with pytest.raises(Invalid, match=rf"line {line}\b") as caught:
        apply(EXAMPLE.replace(right, wrong))
    assert said in str(caught.value) and "s3cret" not in str(caught.value)
    assert everything() == before


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing\n",
        "[1]",
        "version: 1\n---\nversion: 1",
        "[" * 100_000,
        "#" * 2**20 + "\nversion: 1",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    ],
    ids=range(7),
)
def test_what_is_no_such_file_at_all_is_refused(db, text):
    with pytest.raises(Invalid):
        apply(text)


def test_anchors_and_a_file_from_windows_give_the_same(db):
    add("one")
    text = "overrides:\r\n- &a {clusters: [two], policy: {confirm_seconds: 5}}\r\n"
    text += "- {<<: *a, clusters: [one]}\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        outcome = applying.apply(text.encode(encoding), {}, dry_run=True)
        assert outcome.changes[0] == "~ cluster one: confirm_seconds: 600 -> 5"
        assert outcome.notes == ["overrides[0] names two, which the fleet does not have yet."]


def test_a_file_is_no_way_round_the_second_person(stage, admin, make_user):
    text = """
defaults:
  policy: {second_person: true, confirm_seconds: 0}
  standing_approvals: [{rule: orphan-claim, approver: ada}]
"""
    apply(text)
    for without in (text.replace("true", "false"), text.replace("second_person: true,", "")):
        with pytest.raises(Invalid, match=r"line 3: .* prod requires a second person"):
            apply(without)

    # Whoever wrote the file names a colleague in it, and then confirms it.
    author = make_user("mallory", Role.ADMIN)
    authority.confirm(author, StandingApproval.objects.get())
    with pytest.raises(Refused, match="ada"):
        authority.confirm(make_user("third", Role.ADMIN), StandingApproval.objects.get())
    stage.holds(b.stored())
    assert not Plan.objects.exists() and authority.obstacle(StandingApproval.objects.get())

    authority.confirm(admin, StandingApproval.objects.get())
    assert apply(text) == []
    stage.read()
    assert Plan.objects.get().state == "approved"
    apply(text.replace("approver: ada", "approver: ada, namespaces: ['*']"))
    assert approvals("prod") == [("*", "unconfirmed")]


def test_the_commands(own_servers):
    with Product(URLS) as product:
        product.add_user("ada")
        (product.folder / "fleet.yaml").write_text(EXAMPLE)
        (product.folder / "bad.yaml").write_text(EXAMPLE.replace("2Ti", "lots"))
        refused = product.cli("config", "apply", "bad.yaml", check=False)
        assert refused.returncode == 2 and "bad.yaml: line 6: defaults.policy.max_bytes" in refused.stderr
        assert "Made 3 changes." in product.cli("config", "apply", "fleet.yaml").stdout
        (product.folder / "again.yaml").write_text(product.cli("config", "export").stdout)
        assert product.cli("config", "apply", "again.yaml", "--dry-run").stdout == "No changes.\n"


def test_the_difference_tells_of_a_standing_purge_that_would_end(admin):
    cluster, scope = add("ci"), scopes.checked({"namespaces": ["ci-*"]})
    scopes.save(admin, cluster, scope)
    purging.save(admin, cluster, scope, "ci")
    sooner = "defaults: {policy: {quarantine_seconds: 60, protect: [{namespaces: [ci-*]}]}}"
    assert "- cluster ci: standing purge of the PVs of ci-*" in apply(sooner, dry_run=True)
    assert StandingPurge.objects.filter(cluster=cluster).exists()
