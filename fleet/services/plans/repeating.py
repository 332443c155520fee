"""Predicts whether a plan that has ended could be made again."""

from collections.abc import Sequence

from django.utils import timezone

from fleet.models import Plan
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.services.plans.proposals import request_again
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal


def obstacles(earlier: Plan) -> Sequence[str]:
    """Return the reasons why planning this again would be refused, going by the last stored read.

    Return no reasons if that read is too old or too incomplete to tell.
    """
    cluster = earlier.cluster
    if not (earlier.read_since_its_end and cluster.fresh):
        return ()
    try:
        snapshot = snapshots.load(cluster, pods_in=earlier.namespace)
        make_plan(snapshot, cluster.policy, snapshot.cluster_time(timezone.now()), request_again(earlier))
    except Refused:
        return ()
    except Refusal as refusal:
        return () if "read-incomplete" in refusal.codes else refusal.reasons
    return ()
