"""`check --since` renders with the real git, helm and kustomize, and is judged against a dump."""

import json

import pytest
import yaml

from tests import builders as b
from tests.fleet.cli.checkouts import URL, GitRepository, application, chart, claim, declared
from tests.fleet.cli.running import dump, run
from tests.lab.neighbours.repository import Repository

FLUX = "kustomize.toolkit.fluxcd.io"
BY_ARGO = {"argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:shop/scratch"}
BY_FLUX = {f"{FLUX}/name": "shop", f"{FLUX}/namespace": "flux-system"}
BY_HELM = {"meta.helm.sh/release-name": "shop"}
SETTINGS = declared("v1", "ConfigMap", "settings")


@pytest.fixture
def repository(own_servers, tmp_path, monkeypatch):
    return GitRepository(tmp_path, monkeypatch)


def check(*words, marks=None):
    cluster = dump(b.node(), b.pod("other"), b.stored(annotations=marks))
    result = run("check", "--since", "main", *words, "--file", "-", "-o", "json", stdin=cluster)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def verdicts(repository, changes, *words, **options):
    """Return the verdict of each change by itself."""
    found = []
    for files in changes:
        repository.write(files)
        found.append(check(*words, **options)["verdict"])
        repository.git("checkout", "--", ".")
        repository.git("clean", "-fdq")
    return found


def kustomization(path, name="shop", **spec):
    source = {"kind": "GitRepository", "name": "flux-system"}
    spec = {"path": path, "prune": True, "sourceRef": source, "targetNamespace": "shop"} | spec
    return declared(f"{FLUX}/v1", "Kustomization", name, "flux-system", **spec)


def release(chart_name, source, **spec):
    wanted = {"spec": {"chart": chart_name, "sourceRef": source, "version": spec.pop("version", "*")}}
    return declared("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", "shop", chart=wanted, **spec)


def test_a_chart_is_rendered_as_an_upgrade_with_the_values_of_its_target(repository):
    target = {"path": "chart", "namespace": "shop", "values": ["prod.yaml"]}
    repository.commit(chart() | {".fleetkeeper.yaml": {"targets": [target]}, "prod.yaml": "keep: true\n"})
    only_at_install = f"{{{{ if .Release.IsInstall }}}}\n{yaml.safe_dump(claim())}{{{{ end }}}}"
    changes = [
        {"prod.yaml": "keep: false"},
        {"prod.yaml": "other: 1"},
        {"chart/templates/data.yaml": only_at_install},
    ]
    assert verdicts(repository, changes) == ["destroys", "safe", "destroys"]
    assert repository.git("worktree", "list").count("\n") == 0


def test_the_base_is_where_the_branch_left_the_revision(repository):
    first = repository.commit({"app/settings.yaml": SETTINGS})
    repository.commit({"app/data.yaml": claim()})
    repository.git("checkout", "-q", "-b", "topic", first)
    assert check("app", "-n", "shop")["verdict"] == "safe"


def test_an_application_is_followed_to_its_overlay_and_that_to_its_base(repository):
    repository.commit(
        {
            "apps/shop.yaml": application({"path": "prod"}),
            "prod/kustomization.yaml": {"resources": ["../base"]},
            "next/kustomization.yaml": {"resources": ["../base"], "commonAnnotations": {"a": "b"}},
            "base/kustomization.yaml": {"resources": ["data.yaml"]},
            "base/data.yaml": claim(),
        }
    )
    changes = [
        {"base/data.yaml": claim("renamed")},
        {"apps/shop.yaml": application({"path": "next"})},
        {"apps/shop.yaml": application({"path": "prod", "kustomize": {"namePrefix": "new-"}})},
        {"apps/shop.yaml": application({"path": "prod", "targetRevision": "other-branch"})},
        {"apps/shop.yaml": application({"path": "prod", "repoURL": "https://git.example.invalid/other"})},
        {"base/kustomization.yaml": {"resources": ["missing.yaml"]}},
    ]
    expected = ["destroys", "safe", "destroys", "unknown", "unknown", "unknown"]
    assert verdicts(repository, changes, "apps", marks=BY_ARGO) == expected


def test_mending_a_broken_source_is_judged_by_what_it_now_renders(repository):
    broken = {
        "app/kustomization.yaml": {"resources": ["typo.yaml"]},
        "app/data.yaml": claim(),
        "app/a.yaml": SETTINGS,
    }
    repository.commit(broken | {"apps/shop.yaml": application({"path": "app"})})
    changes = [{"app/kustomization.yaml": {"resources": [name]}} for name in ("data.yaml", "a.yaml")]
    assert verdicts(repository, changes, "apps", marks=BY_ARGO) == ["safe", "unknown"]
    repository.write(changes[1])
    assert "app/typo.yaml" in check("apps", marks=BY_ARGO)["changes"][0]["doubts"][0]


def test_a_plugin_that_only_runs_kustomize_can_be_named(repository):
    manifest = application({"path": "app", "plugin": {"name": "with-helm"}})
    repository.commit(
        {
            "apps/shop.yaml": manifest,
            "app/kustomization.yaml": {"resources": ["a.yaml"]},
            "app/a.yaml": claim(),
        }
    )
    change = {"app/a.yaml": [claim(), SETTINGS]}
    named = change | {".fleetkeeper.yaml": {"kustomize_plugins": ["with-helm"]}}
    assert verdicts(repository, [change, named], "apps", marks=BY_ARGO) == ["unknown", "safe"]


def test_another_branch_is_a_doubt_also_when_the_files_change(repository):
    repository.commit({"apps/shop.yaml": application({"path": "app"}), "app/a.yaml": claim()})
    change = {
        "apps/shop.yaml": application({"path": "app", "targetRevision": "next"}),
        "app/b.yaml": SETTINGS,
    }
    assert verdicts(repository, [change], "apps", marks=BY_ARGO) == ["unknown"]


def test_a_pinned_application_is_rendered_at_its_commit(repository):
    old = repository.commit({"app/data.yaml": claim()})
    new = repository.commit({"app/data.yaml": claim("renamed")})
    repository.commit({"apps/shop.yaml": application({"path": "app", "targetRevision": old})})
    changes = [
        {"app/data.yaml": None},
        {"apps/shop.yaml": application({"path": "app", "targetRevision": new})},
    ]
    assert verdicts(repository, changes, "apps", marks=BY_ARGO) == ["safe", "destroys"]


def test_the_helm_options_of_an_application_reach_its_chart(repository):
    repository.commit(chart() | {"apps/shop.yaml": application({"path": "chart"}), "off.yaml": "keep: false"})
    options = [
        {"valuesObject": {"keep": False}},
        {"values": "keep: false"},
        {"parameters": [{"name": "keep", "value": "false"}]},
        {"valueFiles": ["../off.yaml"]},
        {"values": "other: 1"},
        {"fileParameters": []},
    ]
    changes = [{"apps/shop.yaml": application({"path": "chart", "helm": each})} for each in options]
    assert verdicts(repository, changes, "apps", marks=BY_ARGO) == [*["destroys"] * 4, "safe", "unknown"]


def test_a_chart_from_elsewhere_is_a_doubt_unless_it_may_be_pulled(repository):
    with Repository() as served:
        template = chart()["chart/templates/data.yaml"]
        served.publish_chart("shop", "1.0.0", files={"templates/data.yaml": template})
        helm = {"valueFiles": ["$git/values.yaml"]}
        sources = [
            {"repoURL": served.charts_url, "chart": "shop", "targetRevision": "1.0.0", "helm": helm},
            {"repoURL": URL, "ref": "git"},
        ]
        repository.commit({"apps/shop.yaml": application(sources), "values.yaml": "keep: true"})
        changes = [{"values.yaml": "keep: false"}, {"values.yaml": "keep: true\nother: 1"}]
        assert verdicts(repository, changes, "apps", marks=BY_ARGO) == ["unknown", "unknown"]
        assert verdicts(repository, changes, "apps", "--pull-charts", marks=BY_ARGO) == ["destroys", "safe"]


def test_a_folder_that_an_application_set_generates_from_takes_its_data_when_it_goes(repository):
    template = application({"path": "{{ .path.path }}"}, name="{{ .path.basename }}")
    generator = {"git": {"repoURL": URL, "revision": "HEAD", "directories": [{"path": "apps/*"}]}}
    spec = {
        "goTemplate": True,
        "generators": [generator],
        "template": {k: template[k] for k in ("metadata", "spec")},
    }
    repository.commit(
        {
            "set.yaml": declared("argoproj.io/v1alpha1", "ApplicationSet", "all", "argocd", **spec),
            "apps/shop/data.yaml": claim(),
            "apps/blog/settings.yaml": SETTINGS,
        }
    )
    repository.git("rm", "-rq", "apps/blog")
    assert check("set.yaml", marks=BY_ARGO)["verdict"] == "safe"
    repository.git("mv", "apps/shop", "apps/store")
    assert check("set.yaml", marks=BY_ARGO)["deleted_claims"] == ["shop/scratch"]


def test_a_flux_kustomization_is_rendered_with_its_variables(repository):
    def named(name):
        return {
            "cluster/shop.yaml": kustomization("./app", postBuild={"substitute": {"NAME": name, "A": "1"}})
        }

    repository.commit(named("scratch") | {"app/deep/data.yaml": claim("${NAME}")})
    changes = [named("renamed"), {"app/settings.yaml": SETTINGS}, {"app/deep/data.yaml": claim("${OTHER}")}]
    assert verdicts(repository, changes, "cluster", marks=BY_FLUX) == ["destroys", "safe", "unknown"]


def test_a_pvc_that_moves_between_kustomizations_may_be_pruned_on_the_way(repository):
    both = [kustomization("a"), kustomization("b", "other")]
    repository.commit({"cluster/all.yaml": both, "a/data.yaml": claim(), "a/x.yaml": SETTINGS, "b/.keep": ""})
    move = {"a/data.yaml": None, "b/data.yaml": claim()}
    assert verdicts(repository, [move], "cluster", marks=BY_FLUX) == ["unknown"]
    kept = BY_FLUX | {f"{FLUX}/prune": "disabled"}
    assert verdicts(repository, [move], "cluster", marks=kept) == ["safe"]


def test_a_helm_release_is_rendered_with_values_from_a_config_map(repository):
    def values(text):
        return {
            "cluster/values.yaml": declared("v1", "ConfigMap", "values", "shop")
            | {"data": {"values.yaml": text}}
        }

    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    manifest = release("./chart", source, valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    repository.commit(chart() | values("a: 1") | {"cluster/shop.yaml": manifest})
    assert verdicts(repository, [values("keep: false"), values("a: 2")], "cluster", marks=BY_HELM) == [
        "destroys",
        "safe",
    ]


def test_changed_files_that_nothing_leads_to_are_named_and_doubted_under_a_plugin(repository):
    repository.commit(
        {
            "apps/shop.yaml": application({"path": "app", "plugin": {}}),
            "app/a.cue": "repoURL",
            "x/a.yaml": "a: 1",
        }
    )
    assert verdicts(repository, [{"app/a.cue": "b"}, {"README.md": "b"}], "apps", marks=BY_ARGO) == [
        "unknown",
        "safe",
    ]
    repository.write({"x/a.yaml": "a: 2"})
    report = check("apps", marks=BY_ARGO)
    assert (report["verdict"], report["notes"]) == (
        "unknown",
        ["No target or deployer leads to these changed files: x/a.yaml."],
    )


def test_an_application_is_checked_in_the_context_of_its_destination(lab, namespace, repository, tmp_path):
    lab.bound_claim(namespace, "scratch")
    config = yaml.safe_load(lab.kubeconfig.read_text())
    config["contexts"].append(config["contexts"][0] | {"name": "edge"})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    manifest = application({"path": "app"}, {"name": "edge"})
    manifest["spec"]["destination"]["namespace"] = namespace
    repository.commit({"apps/shop.yaml": manifest, "app/data.yaml": claim(), "app/settings.yaml": SETTINGS})
    repository.write({"app/data.yaml": None})
    result = run("check", "--since", "main", "apps", "--kubeconfig", tmp_path / "config", "-o", "markdown")
    assert (result.exit_code, f"`PersistentVolumeClaim {namespace}/scratch in edge`" in result.stdout) == (
        1,
        True,
    )


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({}, "--since nowhere app", 'no revision "nowhere"'),
        ({}, "--since main", "Name the charts"),
        ({}, "--since main missing", "has no missing"),
        ({}, "--since main ..", "not in this repository"),
        ({}, "--since main app --base app", "Leave out --base"),
        ({"app/data.yaml": "a: 'b"}, "--since main app", "app cannot be rendered: app/data.yaml is neither"),
        ({".fleetkeeper.yaml": "target: []"}, "--since main", "unknown field `target`"),
    ],
)
def test_bad_input_names_its_cause(repository, files, words, message):
    repository.commit({"app/data.yaml": claim()})
    repository.write(files)
    result = run("check", *words.split(), "--file", "-", stdin=dump(b.node()))
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True), result.output
