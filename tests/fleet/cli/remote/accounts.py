"""Reads back the account that `connect` made in the lab, and what it may do."""

from reconciler.executor import access

RBAC = "/apis/rbac.authorization.k8s.io/v1"


def objects(lab, name):
    """The account, roles and bindings that exist for a name, by kind."""
    inside = f"namespaces/{access.NAMESPACE}"
    paths = {
        "ServiceAccount": f"/api/v1/{inside}/serviceaccounts",
        "ClusterRole": f"{RBAC}/clusterroles",
        "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
        "Role": f"{RBAC}/{inside}/roles",
        "RoleBinding": f"{RBAC}/{inside}/rolebindings",
    }
    selector = f"metadata.name=fleetkeeper-{name}"
    listed = {kind: lab.request("GET", path, fieldSelector=selector)["items"] for kind, path in paths.items()}
    return {kind: items[0] for kind, items in listed.items() if items}


def may(lab, name, verb, resource, /, **attributes):
    user = f"system:serviceaccount:{access.NAMESPACE}:fleetkeeper-{name}"
    review = {
        "spec": {"user": user, "resourceAttributes": {"verb": verb, "resource": resource, **attributes}}
    }
    return lab.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]
