"""Renders a repository as it is now, and as it was where the checked-out branch forked from a revision."""

from collections.abc import Callable, Sequence
from pathlib import Path

from reconciler.sources.repository.checkout import Checkout, plain_address
from reconciler.sources.repository.programs import Failed
from reconciler.sources.repository.side import Side
from reconciler.sources.repository.targets import TARGETS_FILE, Place, Target, Targets, read_targets
from reconciler.sources.repository.walk import Rendered, Walk


def rendered_since(
    checkout: Checkout,
    revision: str,
    paths: Sequence[Path],
    *,
    completed: Callable[[Target], Target] = lambda target: target,
    locate: Callable[[Place, str, dict[str, str]], Place | None] = lambda *_: None,
    pull_charts: bool = False,
) -> tuple[dict[Place, Rendered], list[str]]:
    """Return what to check in each cluster, and notes on what was left out. May raise Failed.

    Without `paths`, the targets come from the repository's .fleetkeeper.yaml. `completed` fills in a target's
    defaults. `locate` returns the cluster that a deployer deploys to, given the deployer's own cluster, its
    destination and the file's `destinations`.
    """
    commit = checkout.fork_point(revision)
    roots = checkout.copy_of(commit), checkout.root
    settings = read_targets(checkout.root) or Targets()
    given = [Target(_from_root(checkout, path)) for path in paths]
    # The base uses its own list of targets, so that a target which is dropped or renamed counts as removed.
    old, new = given or (read_targets(roots[0]) or settings).targets, given or settings.targets
    if not (old or new):
        raise Failed(f"Name the charts, overlays or folders to check, as arguments or in {TARGETS_FILE}.")
    addresses = frozenset(map(plain_address, settings.repositories))
    before, after = (
        Side(checkout, root, addresses, pull_charts, settings.kustomize_plugins) for root in roots
    )
    walk = Walk((before, after), lambda start, name: locate(start, name, settings.destinations))
    return walk.run((map(completed, old), map(completed, new)), checkout.changed_since(commit)), walk.notes


def _from_root(checkout: Checkout, path: Path) -> str:
    if not path.resolve().is_relative_to(checkout.root):
        raise Failed(f"{path} is not in this repository.")
    return path.resolve().relative_to(checkout.root).as_posix()
