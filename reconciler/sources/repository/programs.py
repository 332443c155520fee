"""Runs the user's own git, helm and kustomize."""

import os
import re
import subprocess
from pathlib import Path

from reconciler.model.phrases import quoted

TIME_LIMIT = 120
_LONGEST = 250


class Failed(Exception):
    """Something could not be rendered or read. The message is a sentence that says why."""


def run(*command: str | Path, folder: Path, **environment: str) -> bytes:
    """Return what the command prints on its standard output. Raises Failed."""
    name = f"`{command[0]} {command[1]}`"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIME_LIMIT,
            check=False,
        )
    except FileNotFoundError:
        raise Failed(f"{command[0]} is not installed.") from None
    except subprocess.TimeoutExpired:
        raise Failed(f"{name} took more than {TIME_LIMIT} seconds.") from None
    if done.returncode:
        text = done.stderr.decode(errors="replace")
        lines = re.sub(rf"[./\w-]*?{re.escape(folder.name)}/", "", text[-5000:]).strip().splitlines() or [""]
        said = next((line for line in lines if line.lower().startswith(("error", "fatal"))), lines[-1])
        # kustomize names the cause last, after every folder on the way to it.
        raise Failed(f"{name} failed: {quoted(said if len(said) < _LONGEST else '…' + said[-_LONGEST:])}")
    return done.stdout
