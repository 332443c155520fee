import io

import pytest

from reconciler.sources.errors import BadFile
from reconciler.sources.manifests import read_change

HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
WEB = HEAD + "spec: {replicas: 2}\n"


def read(text, encoding="utf-8", **options):
    return read_change([("new.yaml", io.BytesIO(text.encode(encoding)))], None, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_helm_prints_around_the_workloads_does_no_harm(encoding):
    text = (
        "Pulled: registry.invalid/db:1\nDigest: sha256:1\n"
        "Pulled: registry.invalid/web:1\nDigest: sha256:0\n---\n# Source: web/empty.yaml\n---\n{}\n---\n"
        "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {a: hush}\n---\n"
        "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: hook-}\n---\n"
    )
    change = read((text + WEB).replace("\n", "\r\n"), encoding, namespace="shop")
    assert [str(each.key) for each in change.compared] == ["Deployment shop/web"]
    assert "hush" not in str([each.body for each in change.manifests.values()])


def test_scalars_and_repeated_keys_are_read_as_kubectl_reads_them():
    text = "spec: {x: [0644, 0o644, 0x10, 1_000, 1e3, 0.5, yes, Off, '0644', 1.2.3, 10Gi], y: 1, y: 2}"
    [manifest] = read(HEAD + text).compared
    assert manifest.body["spec"] == {
        "x": [420, 420, 16, 1000, 1000, 0.5, True, False, "0644", "1.2.3", "10Gi"],
        "y": 2,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n---\n", "contain no object"),
        ("Error: hush failed\n", "no `kind` or no `apiVersion` in document 1"),
        ("hush", "not a Kubernetes object"),
        (HEAD + "spec: {a: 'hush\n", "at line 5"),
        (HEAD + "spec: {{ .Values.hush }}\n", "not plain text at line 4"),
        (HEAD + "spec: {replicas: hush}\n", r"Expected `int \| null`, got `str` - at `\$.spec.replicas`"),
        (HEAD + "spec: {replicas: -1}\n", "out of range"),
        (HEAD, "no `spec`"),
        (HEAD + "spec: {a: " + "[" * 100 + "]" * 100 + "}", "nested more than"),
        (WEB + WEB, "a key is repeated at line 5"),
        (WEB + "---\n" + WEB.replace("2", "3"), "Deployment default/web appears twice"),
        (WEB.replace("Deployment", "deployment"), "misspelt"),
        (WEB.replace("apps/v1", "v1"), "misspelt"),
        (WEB.replace("web}", "web, namespace: hush/..}"), "invalid namespace"),
        (WEB.replace("web}", "hush/x}"), "no valid `metadata.name`"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "kustomize build"),
        (
            "WARNING: Kubernetes configuration file is group-readable. Location: hush\n---\n" + WEB,
            "a warning of Helm or kubectl at line 1",
        ),
        ("walk.go:74: found symbolic link in path: hush\n---\n" + WEB, "a warning of Helm"),
        (WEB + "NOTES:\n1. Get the URL: hush: now\n", "notes of `helm install` or `helm upgrade` at line 5"),
        (
            "apiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {name: a}\nobjects: []\n",
            "oc process",
        ),
        (WEB + "#" * 2000, "over the limit"),
    ],
)
def test_bad_input_names_its_cause_and_no_value(text, message):
    with pytest.raises(BadFile, match=message) as raised:
        read(text, max_bytes=2000)
    assert "hush" not in str(raised.value)
