"""Defines a notice: one piece of news, with the fields that routes filter on."""

from dataclasses import dataclass

from django.db.models import TextChoices

from fleet.models import Cluster, Urgency

LONGEST_LINE = 400

# Chat services read these characters as links, mentions or markup even in plain text, so they are replaced
# with look-alikes.
_INERT = str.maketrans("<>[]`*@&", "\u2039\u203a()'\u2217\uff20\uff06")


class Topic(TextChoices):
    """The sections of a message, in order."""

    BREAKER = "breaker", "Breakers that tripped"
    CREDENTIALS = "credentials", "Credentials that expire"
    UNREADABLE = "unreadable", "Clusters that cannot be read"
    PROTECTION = "protection", "Protection that has stopped"
    LOSS = "loss", "Data that was destroyed"
    DELETION = "deletion", "Deletions that put data in quarantine"
    OBJECT_DELETED = "object-deleted", "PVs that were deleted while on Retain"
    PAUSE_LIFTED = "pause-lifted", "Workloads that someone unpaused"
    PLAN_FAILED = "plan-failed", "Plans that failed"
    CLEANUP_DATED = "cleanup-dated", "Scheduled clean-ups"
    PURGE_DUE = "purge-due", "Upcoming purges"
    CLEANUP_ENDED = "cleanup-ended", "Scheduled clean-ups that ended"
    STANDING = "standing", "Done under standing approvals"
    SCALE_DOWN = "scale-down", "Scale-downs that put PVs in quarantine"
    PLAN_WAITING = "plan-waiting", "Plans waiting for approval"
    FINDING = "finding", "New findings"

    @property
    def list_page(self) -> str:
        pages = {
            Topic.FINDING: "finding-list",
            Topic.LOSS: "loss-list",
        }
        if self in (Topic.BREAKER, Topic.CREDENTIALS, Topic.UNREADABLE, Topic.PROTECTION):
            return "cluster-list"
        if self in (Topic.DELETION, Topic.OBJECT_DELETED, Topic.SCALE_DOWN, Topic.PURGE_DUE):
            return "quarantine-list"
        return pages.get(self, "plan-list")


@dataclass(frozen=True)
class Notice:
    topic: Topic
    cluster: Cluster
    text: str
    # The URL path of the page that the notice is about.
    path: str
    namespace: str = ""
    owner: str = ""
    workload: str = ""
    urgency: Urgency = Urgency.INFO
    # The label to count it under when many notices are summarized in one line. If empty, it is never
    # summarized.
    sort: str = ""
    # Set for a condition that will end later. It is unique within the cluster and topic.
    key: str = ""
    # The incident's title, used only with a `key`. Notices with the same title are one incident, which ends
    # when the last of them does.
    incident: str = ""
    # The id of the dated clean-up that waits until this has been delivered.
    announces: int | None = None
    # Extra lines, such as commands. They are sent unescaped, so they must contain no untrusted text.
    details: str = ""

    @property
    def place(self) -> str:
        where = "/".join(filter(None, (self.cluster.name, self.namespace)))
        return f"{where}, {self.workload}" if self.workload else where

    @property
    def line(self) -> str:
        return inert(f"{self.place}{f' (owner {self.owner})' if self.owner else ''}: {self.text}")

    @property
    def title(self) -> str:
        return inert(self.incident or f"{self.place}: {self.key}") if self.key else ""


def inert(text: str) -> str:
    """Return the text as one line of limited length, in which no chat service finds links or mentions."""
    line = "".join(character if character.isprintable() else " " for character in text[:LONGEST_LINE])
    return line.translate(_INERT).replace("://", ":\u2044\u2044") + ("…" if len(text) > LONGEST_LINE else "")
