"""The Git checkout that a check runs in: its working tree, and copies of other commits."""

import re
from functools import cached_property
from pathlib import Path

from reconciler.sources.repository.programs import Failed, run


class Checkout:
    """A Git repository, which is never changed. Copies of commits are plain folders, not Git worktrees."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        """Open the repository at `folder`, or raise Failed. `scratch` is an empty folder for the copies."""
        self.root = Path(run("git", "rev-parse", "--show-toplevel", folder=folder).decode().strip()).resolve()
        self.scratch = scratch.resolve()
        self._copies: dict[str, Path] = {}

    def _git(self, *words: str, **environment: str) -> str:
        return run("git", *words, folder=self.root, **environment).decode(errors="replace")

    def commit(self, revision: str) -> str | None:
        try:
            return self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
        except Failed:
            return None

    def fork_point(self, revision: str) -> str:
        """Return the commit at which the checked-out branch forked from this revision."""
        advice = "In CI, fetch the whole history."
        if (commit := self.commit(revision)) is None:
            raise Failed(f'This repository has no revision "{revision}". {advice}')
        try:
            return self._git("merge-base", commit, "HEAD").strip()
        except Failed:
            raise Failed(f'"{revision}" shares no commit with what is checked out. {advice}') from None

    def copy_of(self, commit: str) -> Path:
        if commit not in self._copies:
            folder, index = self.scratch / commit, str(self.scratch / f"{commit}.index")
            folder.mkdir()
            # `git archive` would leave out the files that are marked export-ignore.
            self._git("read-tree", commit, GIT_INDEX_FILE=index)
            self._git("checkout-index", "--all", f"--prefix={folder}/", GIT_INDEX_FILE=index)
            self._copies[commit] = folder
        return self._copies[commit]

    def changed_since(self, commit: str) -> set[str]:
        tracked = self._git("diff", "--name-only", "--no-renames", "-z", commit, "--")
        new = self._git("ls-files", "--others", "--exclude-standard", "-z")
        return set(f"{tracked}{new}".split("\0")) - {""}

    @cached_property
    def addresses(self) -> set[str]:
        return {
            plain_address(line.split()[1]) for line in self._git("remote", "-v").splitlines() if "\t" in line
        }


def plain_address(url: str) -> str:
    """Return `host/owner/name`, which is the same for a repository's HTTPS and SSH addresses."""
    rest = re.sub(r"^([a-z+]+://)?([^@/]*@)?", "", url.strip().lower())
    return re.sub(r":(\d+/)?", "/", rest, count=1).rstrip("/").removesuffix(".git")
