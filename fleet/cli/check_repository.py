"""`check --since`, which checks every chart, overlay and cluster of a repository and gives one verdict."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from fleet.cli.check_places import Places
from fleet.cli.terminal import fail, progress
from reconciler.planner.previews.check.shapes import Check
from reconciler.planner.previews.check.verdict import combined
from reconciler.sources.repository.checkout import Checkout
from reconciler.sources.repository.programs import Failed
from reconciler.sources.repository.since import rendered_since
from reconciler.sources.repository.targets import Target


def check_repository(since: str, paths: list[Path], places: Places, *, pull_charts: bool) -> Check:
    with tempfile.TemporaryDirectory(prefix="fleetkeeper-") as scratch, progress() as show:
        show("Rendering the repository")
        try:
            rendered, notes = rendered_since(
                Checkout(Path.cwd(), Path(scratch)),
                since,
                paths,
                completed=lambda target: _with_default_place(target, places),
                locate=places.locate,
                pull_charts=pull_charts,
            )
        except Failed as error:
            fail(str(error))
    if places.files and len(rendered) > 1:
        fail(
            "A dump covers one cluster, but this change affects several. Name only the targets of the "
            "dump's cluster."
        )
    checks = {
        str(place) or "the current context": places.check_objects(each.manifests, each.base, place)
        for place, each in sorted(rendered.items())
    }
    return combined(checks, notes)


def _with_default_place(target: Target, places: Places) -> Target:
    target = replace(target, namespace=target.namespace or places.namespace)
    if places.files and target.cluster:
        return replace(target, cluster="", context=target.cluster)
    return target if target.cluster or target.context else replace(target, **places.default._asdict())
