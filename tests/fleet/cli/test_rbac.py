import json

import pytest

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import run


@pytest.mark.parametrize("flags", [[], ["--writes"]])
def test_kubectl_applies_the_printed_role(lab, flags):
    printed = run("rbac", "--name", "printed", *flags).stdout
    role = json.loads(lab.kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", input=printed))
    assert (role["kind"], role["metadata"]["name"]) == ("ClusterRole", "printed")
    assert role["rules"] == role_rules(Policy(), writes=bool(flags))
