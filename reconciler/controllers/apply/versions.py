"""Converts a live CloneSet to the manifest's API version, for a dump that was saved in the other one."""

from reconciler.model.manifest import Json, dict_at
from reconciler.model.workload import Workload


def converted(live: Json, workload: Workload, api_version: str) -> Json:
    if workload.kind != "CloneSet" or workload.api_version == api_version:
        return live
    strategy, scaling = (
        dict(dict_at(live, "spec", "updateStrategy")),
        dict(dict_at(live, "spec", "scaleStrategy")),
    )
    for name in ("disablePVCReuse", "enablePVCReuse", "excludePreparingDelete"):
        scaling.pop(name, None)
    if api_version.endswith("/v1alpha1"):
        strategy = dict_at(strategy, "rollingUpdate") | {
            "type": workload.update_policy,
            "podUpdatePolicy": None,
        }
        scaling["disablePVCReuse"] = not workload.reuses_claims
    else:
        rolling = strategy | {"type": None, "podUpdatePolicy": workload.update_policy}
        strategy = (
            {"type": "OnDelete"} if workload.update_policy == "OnDelete" else {"rollingUpdate": rolling}
        )
        scaling |= {
            "enablePVCReuse": workload.reuses_claims,
            "excludePreparingDelete": workload.excludes_preparing_delete,
        }
    return live | {"spec": dict_at(live, "spec") | {"updateStrategy": strategy, "scaleStrategy": scaling}}
