"""The Glossary page, which explains the words that are Fleetkeeper's own and not Kubernetes'.

A template links a word to its entry with `{% term "breaker" %}`, which also shows the meaning on hover.
"""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

SECTIONS = {
    "Finding problems": {
        "read": "One pass in which Fleetkeeper lists a cluster's objects. A read changes nothing. "
        "Most pages show the latest successful read, and not the live cluster.",
        "finding": "One problem with one object, such as a PVC that nothing uses or a pod that is stuck "
        "in Terminating.",
        "blocked replica": "A replica that a workload wants but cannot start, because of the problem that "
        "a finding reports.",
        "remedy": "One way to fix a finding. Choosing a remedy makes a plan, which must then be approved.",
        "owner": "The team that an object belongs to. The name comes from a label or annotation, "
        "by default `team` or `owner`.",
        "keep mark": "A label or annotation that forbids Fleetkeeper to delete an object, such as "
        "`fleetkeeper.io/keep` or `helm.sh/resource-policy: keep`.",
        "tie": "Several pods rank equally for removal in a scale-down, so nobody can predict which of them "
        "the controller will remove.",
    },
    "Making changes": {
        "plan": "The exact steps of one change to a cluster, with their effects. A plan runs only after it "
        "is approved, and only if the live cluster still calls for the same steps.",
        "stale": "A plan ends as stale when the cluster has changed so much that the approved steps no "
        "longer apply. The plan's page names the change.",
        "safety checks": "The conditions that a plan must meet when it is approved. For example, the "
        "cluster allows writes, its hourly limits are not exceeded, its breaker has not tripped and the "
        "fleet is not frozen. The manual calls these checks the gate.",
        "breaker": "A cluster's circuit breaker. The breaker trips when unusually many PVCs or nodes seem "
        "abandoned within an hour, which more likely means an outage. Clean-ups in that cluster are then "
        "refused until an admin resets the breaker.",
        "freeze": "An admin's emergency stop for all clusters. During a freeze no plan can be approved, "
        "running plans stop before their next step, and no further PV is protected.",
        "standing approval": "An admin's approval, given in advance, for one kind of remedy in a cluster or "
        "namespace. Matching findings are then fixed automatically, in that admin's name.",
        "fence": "To put the `node.kubernetes.io/out-of-service` taint on a dead node, so that Kubernetes "
        "removes the node's pods and detaches their disks. This is safe only if the machine is powered off.",
    },
    "Keeping data": {
        "protected": "A protected PV has the reclaim policy Retain, and a copy of its PVC in an annotation. "
        "If the PVC is deleted, the PV and its data go into quarantine. Protection is not a backup.",
        "scope": "A set of namespaces whose PVs Fleetkeeper protects, optionally narrowed by storage class "
        "or by PVC labels.",
        "quarantine": "The recycle bin for PVs. A PV in quarantine has lost its PVC but still has its data. "
        "The PV stays in the cluster, and you pay for its disk, until it is restored or purged.",
        "restore": "To create a deleted PVC again and bind it to its earlier PV, so that pods get their "
        "earlier data back.",
        "purge": "To end a PV's quarantine for good. This usually destroys the disk and its data, and the "
        "plan says so before you approve it.",
        "standing purge": "An admin's approval, given in advance, to purge the PVs of one scope when their "
        "time in quarantine is over. A PV that someone may still want is left for a person to decide on.",
        "rescued": "A PV counts as rescued if its PVC was deleted outside Fleetkeeper, and the PV went into "
        "quarantine when it would otherwise have been destroyed.",
        "loss": "The record of a PV that was destroyed by something other than a Fleetkeeper plan.",
    },
    "Running Fleetkeeper": {
        "fleet": "All the clusters that are registered in Fleetkeeper.",
        "role": "What a person may do in the fleet, a cluster or a namespace. A viewer can look, an operator "
        "can also propose plans, an approver can also approve them, and an admin can also change settings.",
        "route": "A rule that sends notifications to one destination, such as a Slack channel or a pager.",
        "fleet's file": "A YAML file that declares clusters and their settings, so that they can be kept "
        "in Git.",
    },
}
MEANINGS = {word: meaning for section in SECTIONS.values() for word, meaning in section.items()}


@require_safe
def show_glossary(request: HttpRequest) -> HttpResponse:
    return render(request, "glossary.html", {"sections": SECTIONS})
