"""Builds the kubectl commands that steps show, quoted for a shell."""

import json
import shlex
from typing import Any

from reconciler.model.kinds import kind_of
from reconciler.model.meta import Ref
from reconciler.model.storage import RETENTION_ANNOTATION


def command(verb: str, ref: Ref, *options: str) -> str:
    kind = kind_of(ref.api_version, ref.kind)
    # Include the API group, because `statefulsets` and `podgroups` each name two kinds.
    resource = kind.key if kind else ref.kind.lower()
    namespace = [f"--namespace={ref.namespace}"] if ref.namespace else []
    return shlex.join(["kubectl", verb, f"{resource}/{ref.name}", *namespace, *options])


def patch(ref: Ref, body: dict[str, Any]) -> str:
    kind = kind_of(ref.api_version, ref.kind)
    text = command("patch", ref, "--type=merge", "--patch", json.dumps(body))
    if kind is None or len(kind.versions) == 1:
        return text
    # The fields differ between versions, so kubectl must not pick its own.
    version = ref.api_version.rpartition("/")[2]
    return text.replace(kind.key, f"{kind.plural}.{version}.{kind.group}", 1)


def evict(pod: Ref) -> str:
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    create = shlex.join(["kubectl", "create", f"--raw={path}", "--filename=-"])
    return f"{shlex.join(['echo', json.dumps(body)])} | {create}"


def through_jq(ref: Ref, program: str, then: str = "") -> str:
    """Return a pipeline that runs the object through jq, and into `then` or else a patch of the object."""
    then = then or command("patch", ref, "--type=merge", "--patch-file=/dev/stdin")
    return f"{command('get', ref, '--output=json')} | jq {shlex.quote(program)} | {then}"


def from_note(volume: Ref, program: str, then: str = "") -> str:
    note = f".metadata.annotations[{json.dumps(RETENTION_ANNOTATION)}] | fromjson"
    return through_jq(volume, f"{note} | {program}", then)


def restore_policy(volume: Ref) -> str:
    return from_note(
        volume,
        f"{{metadata: {{annotations: {{{json.dumps(RETENTION_ANNOTATION)}: null}}}}, "
        "spec: {persistentVolumeReclaimPolicy: .formerPolicy}}",
    )
