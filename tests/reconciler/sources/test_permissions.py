from reconciler.model.policy import Policy
from reconciler.model.snapshot import COMPLETE
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import cluster_identity, read_snapshot
from reconciler.sources.permissions import missing_permissions, role_rules

POLICY = Policy()


def missing(user, writes):
    return missing_permissions(from_file(user.kubeconfig), POLICY, writes)


def test_the_read_role_reads_everything_and_writes_nothing(lab):
    rules = role_rules(POLICY, writes=False)
    user = lab.user(rules)
    connection = from_file(user.kubeconfig)
    assert read_snapshot(connection, POLICY).coverage == COMPLETE
    assert cluster_identity(connection)
    assert missing(user, writes=False) == []
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert "delete persistentvolumeclaims, to quarantine or delete PVCs" in map(str, missing(user, True))
    assert user.writes() == []


def test_the_write_role_lacks_nothing_and_has_no_wildcard_or_secret(lab):
    rules = role_rules(POLICY, writes=True)
    assert missing(lab.user(rules), writes=True) == []
    words = {word for rule in rules for values in rule.values() for word in values}
    assert words.isdisjoint({"*", "secrets", "configmaps", "update", "deletecollection", "pods/exec"})


def test_only_kinds_that_the_cluster_serves_are_missed(lab):
    lacking = {(each.verb, each.kind.key) for each in missing(lab.user([]), writes=False)}
    assert {("list", "pods"), ("watch", "clonesets.apps.kruise.io"), ("get", "namespaces")} <= lacking
    assert ("list", "virtualmachines.kubevirt.io") not in lacking


def test_a_policys_kinds_are_in_the_role():
    rule = {"apiGroups": ["example.com"], "resources": ["caches"], "verbs": ["list", "watch"]}
    assert rule in role_rules(Policy(custom_kinds=("caches.example.com",)), writes=False)


def test_a_policy_cannot_ask_for_secrets():
    assert role_rules(Policy(custom_kinds=("secrets",)), writes=True) == role_rules(POLICY, writes=True)
