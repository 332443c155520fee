"""Words a sentence about an object that the reader may not be allowed to see.

Findings, refusals, plans and notices belong to one namespace, and anyone with a role there can read them. So
a sentence about an object in another namespace gives only that object's kind and the start of its UID:

    about(clone, "shop", "{} is still being cloned from it.")
    A PersistentVolumeClaim in another namespace (UID 5179e714) is still being cloned from it.

That text is safe wherever it is copied. The version with the name is kept beside it, and is used only for a
finding's `elsewhere` field, which is shown to people who may see the whole cluster.
"""

from collections.abc import Iterable

from reconciler.model.meta import Object


class Discreet(str):
    """A sentence that leaves out a name. Store `str(sentence)`, as msgspec encodes only plain strings."""

    in_full: str


def about(item: Object, namespace: str, sentence: str, *, name: str = "") -> str:
    """Return the sentence for readers of `namespace`, with the object in place of its first `{}`.

    `name` is what to call an object of that same namespace, if not by its full reference.
    """
    if item.namespace in ("", namespace):
        return sentence.replace("{}", name or str(item.ref), 1)
    article = "an" if item.ref.kind.startswith(tuple("AEIOU")) else "a"
    article = article.capitalize() if sentence.startswith("{}") else article
    # The UID makes two such sentences differ, so that overriding one doubt does not override the other.
    unnamed = f"{article} {item.ref.kind} in another namespace (UID {item.uid[:8]})"
    discreet = Discreet(sentence.replace("{}", unnamed, 1))
    discreet.in_full = sentence.replace("{}", str(item.ref), 1)
    return discreet


def in_full(sentences: Iterable[str]) -> tuple[str, ...]:
    """Return the full version of each of these sentences that leaves a name out."""
    return tuple(sentence.in_full for sentence in sentences if isinstance(sentence, Discreet))
