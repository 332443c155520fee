"""Sort keys for the order in which a CloneSet updates its pods. The lower key is updated first."""

import re

from reconciler.controllers import criteria
from reconciler.controllers.criteria import Key
from reconciler.model.pod import LIFECYCLE_LABEL, Pod
from reconciler.model.workload import Workload

_TRAILING_NUMBER = re.compile(r"[0-9]{1,18}\Z")


def priority(workload: Workload, pod: Pod) -> Key:
    """Return the sort key from the set's `priorityStrategy`. A pod whose update has begun comes first."""
    labels, strategy = pod.metadata.labels, workload.update_priority
    waiting = labels.get(LIFECYCLE_LABEL) != "PreparingUpdate"
    if strategy is None:
        return waiting, 0, 0
    if strategy.weight_priority:
        terms = strategy.weight_priority
        return waiting, 0, -sum(term.weight for term in terms if term.match_selector.matches(labels))
    for level, term in enumerate(strategy.order_priority):
        if term.ordered_key in labels:
            number = _TRAILING_NUMBER.search(labels[term.ordered_key])
            return waiting, level, -int(number[0]) if number else 0
    return waiting, -1, 0


def update_key(workload: Workload, pod: Pod) -> Key:
    scheduled, phase, ready, _cost, ready_time, restarts, age = criteria.facts(pod)
    sidecars = -criteria.sidecar_restarts(pod) if pod.spec.init_containers else 0
    return (*priority(workload, pod), scheduled, phase, ready, ready_time, restarts, sidecars, age)
