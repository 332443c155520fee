"""Validates the names of clusters, namespaces and labels, which end up in URLs, metrics and commands."""

import re
from collections import Counter
from collections.abc import Iterable

from fleet.services.core.errors import Invalid
from reconciler.model import globs
from reconciler.model.kinds import NAMESPACE_NAME
from reconciler.model.policy import LABEL_KEY_PATTERN

_CLUSTER = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?")
_LABEL_KEY = re.compile(LABEL_KEY_PATTERN)
MAX_LABELS = 64


def check_cluster_name(name: str) -> None:
    if not _CLUSTER.fullmatch(name):
        raise Invalid(
            "A cluster's name is up to 100 letters, digits, dots, dashes and underscores, "
            "and begins and ends with a letter or digit."
        )


def cluster_names_for(contexts: list[str]) -> dict[str, str]:
    """Return a cluster name for each kubeconfig context.

    For example, `arn:aws:eks:eu-west-1:1234:cluster/prod` gives `prod`. If two contexts would get the same
    name, each gets a name made from the whole context.
    """
    short = {context: _as_name(context.rsplit("/", 1)[-1]) for context in contexts}
    uses = Counter(short.values())
    return {context: name if uses[name] == 1 else _as_name(context) for context, name in short.items()}


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[-100:].strip("._-") or "cluster"


def check_namespace(namespace: str) -> None:
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        raise Invalid("A namespace is up to 63 lower-case letters, digits and dashes.")


def check_namespace_glob(glob: str) -> None:
    if glob and not (len(glob) <= 63 and globs.GLOB.match(glob) and "." not in glob):
        raise Invalid(f"{glob[:80]!r} is not a valid namespace or glob. {globs.ADVICE}.")


def checked_labels(labels: object) -> dict[str, str]:
    if not isinstance(labels, dict) or len(labels) > MAX_LABELS:
        raise Invalid(f"Labels are up to {MAX_LABELS} pairs of a key and a value.")
    for key, value in labels.items():
        if not (isinstance(value, str) and _LABEL_KEY.fullmatch(str(key)) and _LABEL_VALUE.fullmatch(value)):
            raise Invalid(f"The label {str(key)[:80]!r} is not written as in Kubernetes, such as env=prod.")
    return labels


def parse_labels(texts: Iterable[str]) -> dict[str, str]:
    """Return the labels in these `key=value` pairs, which are separated by commas or white space."""
    labels: dict[str, str] = {}
    for pair in " ".join(texts).replace(",", " ").split():
        key, equals, value = pair.partition("=")
        if not equals or not key:
            raise Invalid(f"{pair[:80]!r} is not a label. Write it as key=value, with no spaces.")
        if labels.setdefault(key, value) != value:
            raise Invalid(f"The label {key[:80]!r} is given two values.")
    return checked_labels(labels)
