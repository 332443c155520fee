"""Runs the user's own git, helm and kustomize."""

import os
import subprocess
from pathlib import Path

from reconciler.model.phrases import quoted

TIME_LIMIT = 120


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
        lines = done.stderr.decode(errors="replace").replace(f"{folder}/", "").strip().splitlines() or [""]
        said = next((line for line in lines if line.lower().startswith(("error", "fatal"))), lines[-1])
        raise Failed(f"{name} failed: {quoted(said, 300)}")
    return done.stdout
