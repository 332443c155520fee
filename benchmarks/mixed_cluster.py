"""The manifests of a cluster that has some of everything, in a seeded random mix.

Unlike the cluster of manifests.py, it has no two sets of one size by design, and one namespace, `shop`, grows
with it. So a cost that is hidden by small, even namespaces shows here.
"""

import random

from tests import builders as b

# These hold a tenth and a twentieth of the pods, whatever the size.
LARGE_CLONE_SET, LARGE_STATEFUL_SET = "large-web", "large-db"
PODS_PER_NODE = 30


def manifests(pods):
    """Return the nodes and workloads for about that many pods, with their PVCs and some leftovers."""
    chance = random.Random(pods)
    nodes = [f"node-{number}" for number in range(1, max(pods // PODS_PER_NODE, 2) + 1)]
    # A Stage brings node-1 itself.
    made = [b.node(name, labels={"pool": f"pool-{n % 3}"}) for n, name in enumerate(nodes[1:])]

    def add_set(build, name, namespace, size, **rest):
        owner, local = build(name, replicas=size, namespace=namespace, **rest), chance.random() < 0.2
        made.append(owner)
        for number in range(size):
            node, age = chance.choice(nodes), chance.randrange(3600, 30 * b.DAY)
            made.append(b.member(owner, number, node=node, on=node if local else None, age=age))
            if chance.random() < 0.05:
                made.append(b.stored(f"scratch-{name}-{number}", namespace=namespace))
            if chance.random() < 0.02:
                made.append(b.retained(b.claim(f"old-{name}-{number}", namespace=namespace)))
        if chance.random() < 0.2:
            made.append(b.pod_group(owner, namespace=namespace))
        return size

    left = pods - add_set(b.clone_set, LARGE_CLONE_SET, "shop", max(pods // 10, 2))
    left -= add_set(b.stateful_set, LARGE_STATEFUL_SET, "shop", max(pods // 20, 2))
    while left > 0:
        left -= add_set(
            chance.choice((b.clone_set, b.stateful_set)),
            f"app-{left}",
            f"team-{chance.randrange(pods // 100 + 1)}",
            min(left, int(chance.paretovariate(1) * 3), 200),
            templates=chance.choice(((), (), ("data",), ("data", "logs"))),
        )
    return made
