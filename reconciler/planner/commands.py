"""The kubectl commands that do what a step does, for the approver to read. They lack its guards."""

import json
import shlex
from typing import Any, assert_never

from reconciler import steps
from reconciler.model.kinds import kind_of
from reconciler.model.meta import Ref
from reconciler.model.node import OUT_OF_SERVICE_TAINT, OUT_OF_SERVICE_VALUE
from reconciler.model.storage import RETENTION_ANNOTATION, claim_ref_fields
from reconciler.model.wire.cloneset import pause_fields
from reconciler.model.workload import HOLD_ANNOTATION, NUDGE_ANNOTATION

_NOTE = f".metadata.annotations[{json.dumps(RETENTION_ANNOTATION)}] | fromjson"


def _kubectl(verb: str, ref: Ref, *options: str) -> str:
    kind = kind_of(ref.api_version, ref.kind)
    # With its group, as `statefulsets` and `podgroups` each name two kinds.
    resource = kind.key if kind else ref.kind.lower()
    namespace = [f"--namespace={ref.namespace}"] if ref.namespace else []
    return shlex.join(["kubectl", verb, f"{resource}/{ref.name}", *namespace, *options])


def _patch(ref: Ref, body: dict[str, Any]) -> str:
    kind = kind_of(ref.api_version, ref.kind)
    command = _kubectl("patch", ref, "--type=merge", "--patch", json.dumps(body))
    if kind is None or len(kind.versions) == 1:
        return command
    # The fields differ between versions, so kubectl must not pick its own.
    version = ref.api_version.rpartition("/")[2]
    return command.replace(kind.key, f"{kind.plural}.{version}.{kind.group}", 1)


def _through_jq(ref: Ref, program: str, then: str) -> str:
    return f"{_kubectl('get', ref, '--output=json')} | jq {shlex.quote(program)} | {then}"


def _from_note(volume: Ref, program: str, then: str) -> str:
    return _through_jq(volume, f"{_NOTE} | {program}", then)


def _return_policy(volume: Ref) -> str:
    program = (
        f"{{metadata: {{annotations: {{{json.dumps(RETENTION_ANNOTATION)}: null}}}}, "
        "spec: {persistentVolumeReclaimPolicy: .formerPolicy}}"
    )
    return _from_note(volume, program, _kubectl("patch", volume, "--type=merge", "--patch-file=/dev/stdin"))


def _restore(step: steps.RestoreClaim) -> list[str]:
    claim = Ref("PersistentVolumeClaim", step.namespace, step.claim_name, "")
    name, volume = json.dumps(claim.name), json.dumps(step.target.name)
    program = f".claim | .metadata.name = {name} | .spec.volumeName = {volume}"
    return [
        _patch(step.target, {"spec": claim_ref_fields(claim)}),
        _from_note(step.target, program, "kubectl create --filename=-"),
        _kubectl("wait", claim, "--for=jsonpath={.status.phase}=Bound"),
        _return_policy(step.target),
    ]


def _detach(claim: Ref, workload: Ref) -> str:
    others = f"[.metadata.ownerReferences[] | select(.uid != {json.dumps(workload.uid)})]"
    patch = _kubectl("patch", claim, "--type=merge", "--patch-file=/dev/stdin")
    return _through_jq(claim, f"{{metadata: {{ownerReferences: {others}}}}}", patch)


def _evict(pod: Ref) -> str:
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    create = shlex.join(["kubectl", "create", f"--raw={path}", "--filename=-"])
    return f"{shlex.join(['echo', json.dumps(body)])} | {create}"


def kubectl_commands(step: steps.Step) -> list[str]:
    target = step.target
    match step:
        case steps.RetainVolume():
            return [_patch(target, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})]
        case steps.ReturnPolicy():
            return [_return_policy(target)]
        case steps.DropVolume():
            released = claim_ref_fields(step.claim) if step.reserved_for else {}
            policy = {"persistentVolumeReclaimPolicy": step.former_policy}
            return [_patch(target, {"spec": released | policy})]
        case steps.DeletePod(because="node-lost"):
            return [_kubectl("delete", target, "--force", "--grace-period=0")]
        case steps.DeleteVolume() | steps.DeleteClaim() | steps.DeletePod() | steps.DeletePodGroup():
            return [_kubectl("delete", target)]
        case steps.RestoreClaim():
            return _restore(step)
        case steps.DetachClaims():
            nudge = _kubectl("annotate", step.workload, "--overwrite", f"{NUDGE_ANNOTATION}={target.uid}")
            return [*(_detach(claim, step.workload) for claim in step.claims), nudge]
        case steps.FenceNode() | steps.UnfenceNode():
            suffix = f"={OUT_OF_SERVICE_VALUE}:NoExecute" if isinstance(step, steps.FenceNode) else "-"
            return [shlex.join(["kubectl", "taint", "nodes", target.name, OUT_OF_SERVICE_TAINT + suffix])]
        case steps.SetReplicas():
            names = [pod.name for pod in step.pods_to_delete]
            strategy = {"scaleStrategy": {"podsToDelete": names}} if names else {}
            return [_patch(target, {"spec": {"replicas": step.replicas, **strategy}})]
        case steps.SetHold():
            mark = {"annotations": {HOLD_ANNOTATION: "kubectl" if step.held else None}}
            return [_patch(target, {"metadata": mark, "spec": pause_fields(target, paused=step.held)})]
        case steps.ReplacePods():
            return [_evict(entry.pod) for entry in step.pods]
        case steps.AwaitReplacement() | steps.AwaitScale() | steps.AwaitUpdate():
            return [_kubectl("get", target, "--watch")]
    assert_never(step)
