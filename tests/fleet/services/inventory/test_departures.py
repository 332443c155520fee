from datetime import timedelta

from django.utils import timezone

from fleet.models import Departure
from fleet.services.admin.operations import retention
from fleet.services.inventory import departures
from reconciler.model.decode import decode_object
from reconciler.model.history import Gap
from tests import builders as b
from tests.fleet.staging import quarantined


def test_pruning_keeps_the_gap_and_the_history_of_each_name_in_quarantine(stage):
    stage.holds(quarantined("kept"))
    gap, kept, other = Gap(None, b.NOW), *(decode_object(b.claim(name)) for name in ("kept", "other"))
    departures.store(stage.cluster, [kept, other])
    departures.store_gap(stage.cluster, gap)
    retention.prune()
    assert departures.history(stage.cluster, ["kept", "other"]) == [kept, other, gap]

    Departure.objects.update(seen_at=timezone.now() - departures.KEPT_FOR - timedelta(minutes=1))
    retention.prune()
    assert departures.history(stage.cluster, ["kept", "other"]) == [kept, gap]
