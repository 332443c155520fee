"""`check --since`: every chart, overlay and cluster of a repository in one verdict."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from fleet.cli.check_places import Places
from fleet.cli.terminal import fail, progress
from reconciler.planner.previews.check.shapes import Check
from reconciler.planner.previews.check.verdict import combined
from reconciler.sources.repository.checkout import Checkout, plain_address
from reconciler.sources.repository.origins import Side
from reconciler.sources.repository.programs import Failed
from reconciler.sources.repository.targets import TARGETS_FILE, Target, Targets, read_targets
from reconciler.sources.repository.walk import Walk


def check_repository(since: str, paths: list[Path], places: Places, *, pull_charts: bool) -> Check:
    with tempfile.TemporaryDirectory(prefix="fleetkeeper-") as scratch, progress() as show:
        show("Rendering the repository")
        try:
            checkout = Checkout(Path.cwd(), Path(scratch))
            commit = checkout.fork_point(since)
            roots = checkout.copy_of(commit), checkout.root
            settings = read_targets(checkout.root) or Targets()
            given = [Target(_from_root(checkout, path)) for path in paths]
            # The base has its own list, so that a target which is dropped or renamed counts as removed.
            old = given or (read_targets(roots[0]) or settings).targets
            new = given or settings.targets
            if not (old or new):
                fail(f"Name the charts, overlays or folders to check, as arguments or in {TARGETS_FILE}.")
            addresses = frozenset(map(plain_address, settings.repositories))
            before, after = (Side(checkout, root, addresses, pull_charts) for root in roots)
            walk = Walk(
                (before, after), lambda start, name: places.locate(start, name, settings.destinations)
            )
            targets = [_placed(each, places) for each in old], [_placed(each, places) for each in new]
            rendered = walk.run(targets, checkout.changed_since(commit))
        except Failed as error:
            fail(str(error))
    if places.files and len(rendered) > 1:
        fail("A dump is of one cluster, and the change concerns several. Name the targets of that one.")
    checks = {
        str(place) or "the current context": places.check_objects(each.manifests, each.base, place)
        for place, each in sorted(rendered.items())
    }
    return combined(checks, walk.notes)


def _from_root(checkout: Checkout, path: Path) -> str:
    if not path.resolve().is_relative_to(checkout.root):
        raise Failed(f"{path} is not in this repository.")
    return path.resolve().relative_to(checkout.root).as_posix()


def _placed(target: Target, places: Places) -> Target:
    target = replace(target, namespace=target.namespace or places.namespace)
    if places.files and target.cluster:
        return replace(target, cluster="", context=target.cluster)
    return target if target.cluster or target.context else replace(target, **places.default._asdict())
