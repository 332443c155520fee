"""Kubeconfigs for tests that never connect."""

import yaml

TOKEN = "s3cret-bearer-token"


def kubeconfig(*contexts, user=None, server="https://127.0.0.1:1"):
    contexts = contexts or ("main",)
    return yaml.safe_dump(
        {
            "current-context": contexts[0],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": user or {"token": TOKEN}}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in contexts],
        }
    )
