"""How a plan, which is made from a live read, differs from the preview that led to it."""

from typing import NamedTuple

from reconciler.model.phrases import count, listed
from reconciler.planner.plan import Plan
from reconciler.steps import AwaitScale, SetReplicas


class Shown(NamedTuple):
    replicas: int
    # Pods, by name.
    going: set[str]
    tied: set[str]


def describe(shown: Shown, plan: Plan) -> str:
    sentences = []
    for step in plan.steps:
        if isinstance(step, SetReplicas) and step.former != shown.replicas:
            sentences.append(f"The workload now has {count(step.former, 'replica')}, not {shown.replicas:,}.")
        elif isinstance(step, AwaitScale):
            going = {ref.name for ref in (*step.removed_pods, *step.held_pods, *step.recreated_pods)}
            tied, foreseen = {ref.name for ref in step.uncertain_pods}, shown.going | shown.tied
            changes = {
                "The plan removes {}, which the preview did not remove.": going - foreseen,
                "The plan may remove {}, which the preview did not remove.": tied - foreseen,
                "The plan no longer removes {}.": shown.going - going - tied,
            }
            sentences += [text.format(listed(sorted(names))) for text, names in changes.items() if names]
    return " ".join(sentences)
