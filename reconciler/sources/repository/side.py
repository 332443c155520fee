"""One side of a change: the repository before it, or after it. Finds the trees that deployers refer to."""

import re
from dataclasses import dataclass
from pathlib import Path

from reconciler.model.claim_mentions import items
from reconciler.model.deployers import text_at
from reconciler.model.manifest import Json
from reconciler.sources.repository.checkout import Checkout, plain_address

ELSEWHERE = "It is in another repository, or at a revision that this checkout lacks."

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


@dataclass(frozen=True)
class Side:
    checkout: Checkout
    root: Path
    # Further addresses by which deployers name this repository.
    addresses: frozenset[str]
    pull_charts: bool
    kustomize_plugins: tuple[str, ...] = ()

    def tree(self, url: str, revision: str) -> Path | None:
        """Return the folder that has this revision of that repository, or None if it is not available.

        Any branch is assumed to be the one that the change is merged into.
        """
        if plain_address(url) not in self.addresses | self.checkout.addresses:
            return None
        if revision in ("", "HEAD"):
            return self.root
        is_commit = _COMMIT.fullmatch(revision) is not None
        if pinned := self.checkout.commit(revision if is_commit else f"refs/tags/{revision}"):
            return self.checkout.copy_of(pinned)
        return None if is_commit else self.root

    def folders(self, generator: Json) -> list[str] | None:
        """Return the folders that a Git generator of an ApplicationSet chooses from."""
        if (root := self.tree(text_at(generator, "repoURL"), text_at(generator, "revision"))) is None:
            return None
        depths = {text_at(each, "path").count("/") + 1 for each in items(generator.get("directories"))}
        found = (each.relative_to(root) for depth in depths for each in root.glob("*/" * depth))
        return sorted(each.as_posix() for each in found if not any(p.startswith(".") for p in each.parts))
