"""Cluster users with chosen permissions, and what the API server's audit log saw them do."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from tests.lab.api import Api
from tests.lab.credentials import write_kubeconfig
from tests.lab.waiting import eventually

WRITE_VERBS = ["create", "update", "patch", "delete", "deletecollection"]
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
READ_ONLY = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]

# Tests and stand-ins act as the administrator, who is left out.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted"],
    "rules": [
        {"level": "Request", "userGroups": ["system:serviceaccounts"], "verbs": WRITE_VERBS},
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
    ],
}


@dataclass(frozen=True)
class Call:
    verb: str
    resource: str  # "pods", or with a subresource "pods/eviction"
    namespace: str
    name: str
    uri: str
    status: int | None  # None until it is answered
    body: dict

    @property
    def dry_run(self):
        if self.verb == "delete" and self.body:  # beside a body, the server ignores the query
            return bool(self.body.get("dryRun"))
        in_eviction = self.body.get("deleteOptions", {}).get("dryRun")
        return bool(in_eviction) or "dryRun" in parse_qs(urlsplit(self.uri).query)


class User:
    """A service account bound to a ClusterRole of its own."""

    def __init__(self, lab, name, rules):
        self._lab = lab
        self.name = f"system:serviceaccount:default:{name}"
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        meta = {"name": name, "namespace": "default"}
        account = lab.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta})
        self._role = lab.create(rbac | {"kind": "ClusterRole"})
        subjects = [{"kind": "ServiceAccount"} | meta]
        role = {"kind": "ClusterRole", "name": name}
        lab.create(rbac | {"kind": "ClusterRoleBinding", "subjects": subjects, "roleRef": role})
        self.set_rules(rules)
        issued = lab.request(
            "POST", f"{lab.path_of(account)}/token", {"spec": {"expirationSeconds": 30 * 86400}}
        )
        self.token = issued["status"]["token"]
        self.api = Api(lab.port, lab.authority, self.token)
        self.kubeconfig = write_kubeconfig(
            lab.folder / f"{name}.kubeconfig", lab.server, lab.authority, self.token
        )

    def set_rules(self, rules):
        """Replace the user's permissions, and wait until the server enforces the new ones."""
        # The server shows no revision of its RBAC cache, so a harmless rule marks each version of the role.
        marker = {"path": f"/lab/{self._role['metadata']['resourceVersion']}", "verb": "get"}
        marked = [*rules, {"nonResourceURLs": [marker["path"]], "verbs": ["get"]}]
        self._role = self._lab.patch(self._role, {"rules": marked})
        review = {"spec": {"user": self.name, "nonResourceAttributes": marker}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self._lab.request("POST", path, review)["status"]["allowed"], interval=0.02)

    def calls(self):
        """Every request that this user has made, in order."""
        events = {}
        # The last piece is empty, or a line still being written.
        for line in (self._lab.folder / "audit.log").read_text().split("\n")[:-1]:
            if f'"username":"{self.name}"' in line:
                event = json.loads(line)
                events[event["auditID"]] = event
        return [_call(event) for event in events.values()]

    def writes(self):
        """The writes that were not dry runs, refused ones included. Access reviews change nothing."""

        def answered():
            # A request is logged when it arrives, and again with its body just after its reply has left.
            calls = [call for call in self.calls() if call.verb in WRITE_VERBS]
            return all(call.status for call in calls) and [calls]

        [calls] = eventually(answered)
        return [call for call in calls if not call.dry_run and not call.resource.endswith("reviews")]


def _call(event):
    target = event.get("objectRef", {})
    return Call(
        verb=event["verb"],
        resource="/".join(target[key] for key in ("resource", "subresource") if key in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        uri=event["requestURI"],
        status=event.get("responseStatus", {}).get("code"),
        body=event.get("requestObject", {}),
    )
