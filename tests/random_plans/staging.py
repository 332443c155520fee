"""Builds many random namespaces at once."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab.objects import is_deleted, is_ready, name_of, namespace_of, phase_of
from tests.lab.waiting import eventually
from tests.random_plans.owners import hang_chain
from tests.random_plans.settling import SHARED_NODES, settle
from tests.random_plans.sites import EVERY_NODE
from tests.random_plans.situations import SITUATIONS


def stage(lab, sites):
    scripts = [_script(site) for site in sites]

    def play_act():
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda script: next(script, None), scripts))

    for name in SHARED_NODES:
        lab.add_node(name, labels=EVERY_NODE, unschedulable=True)
    play_act()
    eventually(lambda: _all_runs(lab), timeout=300, interval=0.5)
    for name in SHARED_NODES:
        _cordon(lab, name, False)
    play_act()
    eventually(lambda: _all_runs(lab), timeout=300, interval=0.5)
    play_act()
    lab.settle()
    play_act()
    settle(lab)


def _script(site):
    lab = site.lab
    count = site.random.choices([1, 2, 3], [5, 3, 1])[0]
    playing = [each(site) for each in site.random.choices([*SITUATIONS], [*SITUATIONS.values()], k=count)]

    def act():
        return [anchor for each in playing for anchor in next(each, None) or []]

    site.open()
    anchors = act()
    yield
    _cordon(lab, site.node, True)
    anchors += act()
    for anchor in anchors:
        if site.chance(0.6):
            hang_chain(site, anchor, [each for each in anchors if each is not anchor])
    yield
    _cordon(lab, site.node, False)
    if site.node_fate != "alive":
        lab.kill_node(site.node)
    if site.node_fate == "gone":
        lab.remove_node(site.node)
    act()
    yield
    act()
    # With no pod to hold it up, the namespace would just go.
    pods_stay = site.node_fate != "alive" and lab.list("Pod", fieldSelector=f"spec.nodeName={site.node}")
    if site.chance(0.15) and pods_stay:
        site.story.append("namespace deleted")
        lab.delete(lab.get("Namespace", "", site.namespace))


def _cordon(lab, name, cordoned):
    lab.patch(lab.get("Node", "", name), {"spec": {"unschedulable": cordoned}})


def _all_runs(lab):
    def is_full(workload):
        spec, status = workload["spec"], workload.get("status", {})
        return status.get("readyReplicas", status.get("ready", 0)) == spec.get(
            "replicas", spec.get("parallelism")
        )

    waiting = [
        *(
            each
            for kind in ("StatefulSet", "CloneSet", "Deployment", "Job")
            for each in lab.list(kind)
            if not is_full(each)
        ),
        *(pod for pod in lab.list("Pod") if not is_ready(pod)),
        *(
            each
            for each in lab.list("PersistentVolumeClaim")
            if phase_of(each) != "Bound" or is_deleted(each)
        ),
    ]
    assert not waiting, [f"{each['kind']} {namespace_of(each)}/{name_of(each)}" for each in waiting]
    return True
