"""One piece of news, with what routes choose by."""

from dataclasses import dataclass

from django.db.models import TextChoices

from fleet.models import Cluster, Urgency

LONGEST_LINE = 400

# Chat services read these as links, mentions or markup even in plain text. Look-alikes stand in for them.
_INERT = str.maketrans("<>[]`*@&", "\u2039\u203a()'\u2217\uff20\uff06")


class Topic(TextChoices):
    """The sections of a message, in order."""

    BREAKER = "breaker", "Breakers that tripped"
    CREDENTIALS = "credentials", "Credentials that end"
    UNREADABLE = "unreadable", "Clusters that cannot be read"
    PROTECTION = "protection", "Protection that has stopped"
    LOSS = "loss", "Data that was destroyed"
    DELETION = "deletion", "Deletions that put data in quarantine"
    OBJECT_DELETED = "object-deleted", "PVs whose objects were deleted"
    PAUSE_LIFTED = "pause-lifted", "Sets that someone unpaused"
    PLAN_FAILED = "plan-failed", "Plans that failed"
    CLEANUP_DATED = "cleanup-dated", "Clean-ups to come"
    PURGE_DUE = "purge-due", "Purges to come"
    CLEANUP_ENDED = "cleanup-ended", "Dated clean-ups that ended"
    STANDING = "standing", "Done under standing approvals"
    SCALE_DOWN = "scale-down", "Scale-downs that put PVs in quarantine"
    PLAN_WAITING = "plan-waiting", "Plans that wait for approval"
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
    # The page that it is about.
    path: str
    namespace: str = ""
    owner: str = ""
    workload: str = ""
    urgency: Urgency = Urgency.INFO
    # What to count it as, where many come at once. Without one it is never summed up.
    sort: str = ""
    # Set for something that will end, and unique within the cluster and topic.
    key: str = ""
    # With a key: its title. Notices that share one are one incident, which ends with the last of them.
    incident: str = ""
    # The id of the dated clean-up that waits until this has been delivered.
    announces: int | None = None
    # Further lines, such as commands. They are sent as they are, so they must hold no unchecked text.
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
    line = "".join(character if character.isprintable() else " " for character in text[:LONGEST_LINE])
    return line.translate(_INERT).replace("://", ":\u2044\u2044") + ("…" if len(text) > LONGEST_LINE else "")
