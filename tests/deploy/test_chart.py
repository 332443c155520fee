import json
import subprocess
import sys
import tomllib

import msgspec
import pytest
import urllib3
import yaml

from reconciler.model import admission
from reconciler.model.policy import Policy
from tests.deploy import chart_policies
from tests.deploy.running import assert_a_plan_runs, on_loopback, ports_for
from tests.lab import manifests
from tests.lab.admission import installed, wait_until_enforced
from tests.lab.api import Api, ApiError
from tests.lab.objects import name_of
from tests.lab.product import SHORT_WAITS, Product
from tests.lab.tools import CHECKOUT, tool

CHART = CHECKOUT / "docker" / "chart"
IMAGE = "--set=image.repository=registry.invalid/fleetkeeper"
PUBLIC = ("--set=url=https://fleetkeeper.example.com", "--set=ingress.enabled=true")
TRIAL = "--set=trial.enabled=true"


def helm(*arguments):
    return subprocess.run([tool("helm"), *arguments], capture_output=True, text=True, check=False)


def render(*flags):
    done = helm("template", "fleetkeeper", CHART, IMAGE, *flags)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


@pytest.fixture
def install(lab, namespace):
    """Installs with Helm itself, where pods must meet the strictest Pod Security Standard."""
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    lab.patch(lab.get("Namespace", "", namespace), {"metadata": {"labels": restricted}})
    target = (f"--kubeconfig={lab.kubeconfig}", f"--namespace={namespace}")

    def upgrade(*flags):
        # The kubelet stand-in runs nothing, so a hook's Job would never finish.
        done = helm("upgrade", "--install", "fleetkeeper", CHART, "--no-hooks", IMAGE, *target, *flags)
        assert done.returncode == 0, done.stderr
        path = lab.path("ServiceAccount", namespace, "fleetkeeper")
        return lab.request("POST", f"{path}/token", {"spec": {}})["status"]["token"]

    yield upgrade
    helm("uninstall", "fleetkeeper", *target)


@pytest.mark.parametrize("flags", [(), (*PUBLIC, "--set=rbac.writes=true"), (TRIAL,)])
def test_helm_lint_passes(flags):
    done = helm("lint", "--strict", CHART, IMAGE, *flags)
    assert done.returncode == 0, done.stdout


def test_the_chart_has_the_version_of_the_package():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


@pytest.mark.parametrize(
    ("values", "flags", "file"),
    [((), (), "read-only"), (("--set=rbac.writes=true",), ("--writes",), "writes")],
)
def test_the_role_is_the_one_that_the_command_prints(own_servers, values, flags, file):
    with Product() as product:
        printed = yaml.safe_load(product.cli("rbac", *flags).stdout)
    [role] = of_kind(render(*values), "ClusterRole")
    remedy = f"Run: fleetkeeper rbac {' '.join(flags)} > docker/chart/roles/{file}.yaml"
    assert role["rules"] == printed["rules"], remedy


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--set=image.repository=", "Set image.repository"),
        ("--set-string=rbac.writes=false", "want boolean"),  # a string, which a template takes as true
        ("--set=rbac.write=true", "'write' not allowed"),
        ("--set=url=https://example.com/fleetkeeper", "does not match pattern"),
        ("--set=guard.namespaces={it's}", "does not match pattern"),
        ("--set=guard.namespaces={shop}", "--api-versions"),
        ("--set=ingress.enabled=true", "set url to the https://"),
    ],
)
def test_mistaken_values_are_refused(flag, complaint):
    done = helm("template", "fleetkeeper", CHART, IMAGE, flag)
    assert done.returncode != 0
    assert complaint in done.stderr


@pytest.mark.parametrize(("flags", "on_pvc"), [((), False), ((TRIAL,), True)])
def test_no_pod_can_start_with_its_database_in_an_empty_dir(flags, on_pvc):
    objects = render(*flags, "--set=config.version=1")
    for pod in (each["spec"]["template"]["spec"] for each in of_kind(objects, "Deployment", "Job")):
        [home] = [each for each in pod["volumes"] if each["name"] == "home"]
        assert ("persistentVolumeClaim" in home) == on_pvc
        for container in pod["initContainers"] + pod["containers"]:
            assert ("DATABASE_URL" in [each["name"] for each in container["env"]]) != on_pvc
    assert len(of_kind(objects, "PersistentVolumeClaim")) == on_pvc


def test_the_api_server_admits_every_pod_and_the_default_account_only_reads(lab, namespace, install):
    account = Api(lab.port, lab.authority, install(*PUBLIC))
    deployments = lab.list("Deployment", namespace)
    assert sorted(map(name_of, deployments)) == [
        f"fleetkeeper-{n}" for n in ("applies", "beat", "reads", "web")
    ]
    for deployment in deployments:
        lab.wait_ready(deployment)
    [job] = of_kind(render(f"--namespace={namespace}"), "Job")
    lab.wait(lab.create(job), lambda now: now["status"].get("active"))
    assert "--allow-writes" not in job["spec"]["template"]["spec"]["containers"][0]["args"]

    selector = ",".join(
        map("=".join, lab.get("Service", namespace, "fleetkeeper")["spec"]["selector"].items())
    )
    served = account.list("Pod", namespace, labelSelector=selector)
    assert [pod["spec"]["containers"][0]["name"] for pod in served] == ["web", "web"]
    for forbidden in (
        lambda: account.delete(served[0]),
        lambda: account.create(manifests.claim(namespace, "new")),
        lambda: account.list("Secret", namespace),
    ):
        with pytest.raises(ApiError, match="403"):
            forbidden()


@pytest.mark.parametrize("mutating", ["", "v1beta1", "v1"])
def test_the_admission_policies_are_those_that_the_command_prints(mutating):
    assert chart_policies.FILE.read_text() == chart_policies.text(), chart_policies.__doc__
    versions = {admission.KEEP: "v1"} | ({admission.RETAIN: mutating} if mutating else {})
    found = {guard.name: admission.Found(f"{admission.GROUP}/{each}") for guard, each in versions.items()}
    scope = {"namespaces": ["shop-*", "db?", "a.b", "db?"], "storage_classes": ["gp3", "fast"]}
    policy = msgspec.convert({"protect": [scope], "excluded_namespaces": ["shop-tmp"]}, Policy)

    rendered = render(
        "--set=guard.namespaces={shop-*,db?,a.b,db?},guard.storageClasses={gp3,fast}",
        "--set=guard.excludedNamespaces={shop-tmp}",
        *(f"--api-versions={found[guard.name].api_version}/{guard.kind.name}" for guard in versions),
    )

    def by_kind(objects):
        return {
            o["kind"]: (o["apiVersion"], name_of(o), o["spec"]) for o in objects if "Admission" in o["kind"]
        }

    assert by_kind(rendered) == by_kind(admission.supported_manifests(found, policy))


@pytest.mark.slow
def test_helm_installs_the_admission_policies_that_the_cluster_serves(lab, namespace, install):
    install(f"--set=guard.namespaces={{{namespace}}}")
    wait_until_enforced(lab, namespace)
    assert len(installed(lab)) == 4


def as_in_a_pod(folder, lab, token):
    """The `fleetkeeper` command, finding a mounted service account in `folder`."""
    (folder / "token").write_text(token)
    (folder / "ca.crt").write_bytes(lab.authority.read_bytes())
    program = folder / "fleetkeeper"
    program.write_text(
        f"#!{sys.executable}\n"
        "import pathlib, fleet.cli.main, reconciler.sources.kubeconfig as kubeconfig\n"
        f"kubeconfig.SERVICE_ACCOUNT = pathlib.Path({json.dumps(str(folder))})\n"
        "fleet.cli.main.app()\n"
    )
    program.chmod(0o755)
    return program


def environment_of(container, secret):
    return {
        each["name"]: each["value"] if "value" in each else secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
    }


@pytest.mark.slow
def test_the_charts_containers_run_a_plan_as_its_service_account(
    lab, namespace, install, postgres, valkey, tmp_path
):
    flags = (*PUBLIC, "--set=rbac.writes=true")
    program = as_in_a_pod(tmp_path, lab, install(*flags))
    rendered = of_kind(render(*flags, f"--namespace={namespace}"), "Deployment", "Job")
    pods = {name_of(each).removeprefix("fleetkeeper-"): each["spec"]["template"]["spec"] for each in rendered}
    web = pods["web"]["containers"][0]
    secret = {
        "DATABASE_URL": postgres.create_database(),
        "BROKER_URL": valkey.url(),
        "SECRET_KEY": "s" * 64,
        "FLEETKEEPER_CREDENTIAL_KEYS": "c" * 64,
    }
    in_pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(lab.port)}

    with Product(environment_of(web, secret) | in_pod, program) as product:
        migrations = [product.start(*pod["initContainers"][0]["args"]) for pod in pods.values()]
        assert [child.process.wait() for child in migrations] == [0] * 5
        product.cli(*pods.pop("register")["containers"][0]["args"])
        ports = ports_for(pods, product)
        started = {
            name: product.start(*on_loopback(pod["containers"][0]["args"], ports[name]))
            for name, pod in pods.items()
        }
        product.wait_until_serving(started["web"])

        assert product.add_user("admin").startswith("https://fleetkeeper.example.com/")
        admin = product.client("admin")
        admin.headers |= {"Host": "fleetkeeper.example.com", "X-Forwarded-Proto": "https"}
        assert admin.get("clusters/in-cluster/")["allow_writes"] is False
        admin.patch("clusters/in-cluster/", {"allow_writes": True, "policy": SHORT_WAITS})
        assert_a_plan_runs(admin, lab, namespace)

        # A kubelet probes over plain HTTP, at the pod's address, and takes a redirect as a success.
        for name, pod in pods.items():
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                url = f"http://127.0.0.1:{ports[name]}{pod['containers'][0][probe]['httpGet']['path']}"
                reply = urllib3.request("GET", url, headers={"Host": "pod.invalid:8000"}, redirect=False)
                assert reply.status == 200, (name, probe)


@pytest.mark.parametrize("as_file", [True, False])
def test_the_fleets_file_reaches_a_job_that_applies_it(own_servers, tmp_path, as_file):
    config = {"defaults": {"policy": {"quarantine_seconds": 2592000, "excluded_namespaces": ["*-tmp"]}}}
    given = tmp_path / "given.yaml"
    given.write_text(yaml.safe_dump(config if as_file else {"config": config}))
    objects = render(f"--set-file=config={given}" if as_file else f"--values={given}")
    [config_map] = of_kind(objects, "ConfigMap")
    [pod] = [
        job["spec"]["template"]["spec"]
        for job in of_kind(objects, "Job")
        if name_of(job) == name_of(config_map)
    ]
    [container] = pod["containers"]
    [volume] = [
        each["name"] for each in pod["volumes"] if each.get("configMap") == {"name": name_of(config_map)}
    ]
    [folder] = [each["mountPath"] for each in container["volumeMounts"] if each["name"] == volume]

    with Product() as product:
        for name, text in config_map["data"].items():
            (product.folder / name).write_text(text)
        product.cli(*(word.replace(folder, str(product.folder)) for word in container["args"]))
        assert yaml.safe_load(product.cli("config", "export").stdout) == {"version": 1, **config}
    assert not of_kind(render(), "ConfigMap")
