"""Inspects the commands that a Job, CronJob or pod runs, to see whether they delete anything."""

import re
from collections.abc import Iterator

from reconciler.model.claim_mentions import at, items

_DELETING = re.compile(r"\b(delete|uninstall)\b", re.IGNORECASE)
# Captures the arguments of a recursive `rm`.
_REMOVED = re.compile(r"\brm\s+(?:-\w+\s+){0,5}?-\w*[rR]\w*\s([^;&|\n]{1,500})")


def _pod_spec(run: object) -> object:
    spec = at(run, "spec", "jobTemplate", "spec") or at(run, "spec")
    return at(spec, "template", "spec") or spec


def _containers(run: object) -> list[object]:
    return [each for part in ("initContainers", "containers") for each in items(at(_pod_spec(run), part))]


def _command(container: object) -> str:
    return " ".join(str(word) for part in ("command", "args") for word in items(at(container, part)))


def commands_of(run: object) -> str:
    """Return the commands and arguments of its containers, a line for each container."""
    return "\n".join(map(_command, _containers(run)))


def emptied_claims(run: object) -> Iterator[str]:
    """Yield the names of the PVCs whose whole mount path a container passes to `rm -r`."""
    volumes = items(at(_pod_spec(run), "volumes"))
    claims = {str(at(each, "name")): at(each, "persistentVolumeClaim", "claimName") for each in volumes}
    for container in _containers(run):
        given = " ".join(_REMOVED.findall(_command(container)))
        removed = {path.strip("'\"").rstrip("/*.") for path in given.split()}
        for mount in items(at(container, "volumeMounts")):
            name = claims.get(str(at(mount, "name")))
            if name and str(at(mount, "mountPath")).rstrip("/") in removed:
                yield str(name)


def may_destroy(run: object) -> bool:
    """Return whether its commands delete some object, or empty a PVC."""
    return bool(_DELETING.search(commands_of(run)) or any(emptied_claims(run)))
