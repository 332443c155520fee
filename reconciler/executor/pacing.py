"""Writes the notes of many PVs in waves, as fast as the API server accepts them.

Each write is dry-run, journalled and pinned, like a plan's. Unlike in a plan, a refused write does not stop
the others. The waves double in size while all goes well. After a 429 they halve, and the next wave waits as
long as the server asked.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from reconciler.executor.client import Client, Write
from reconciler.executor.progress import Entry, StepProgress
from reconciler.executor.signals import Changed
from reconciler.model.meta import Ref
from reconciler.sources.connection import REQUESTS_AT_ONCE, Connection
from reconciler.sources.errors import ClusterError, Rejected

T = TypeVar("T")

FIRST_WAVE = REQUESTS_AT_ONCE
# Waves stay small because a freeze on writes takes effect only between two of them.
LARGEST_WAVE = 256
MOST_TRIES = 3
MOST_REFUSALS_AT_FIRST = 10
TOO_MANY_REQUESTS = 429


class NoteWrite(NamedTuple):
    write: Write
    claim: Ref
    # Why the write is made, for the audit log.
    purpose: str
    protects: bool = False


# Given the items still to do, reads their PVs live, and yields a write for each that still needs one.
Prepare = Callable[[Client, Sequence[T]], Iterable[tuple[T, NoteWrite]]]
# Stores a wave's entries, before it is sent and again with the answers. It may raise to stop the writes.
Journal = Callable[[list[tuple[NoteWrite, Entry]]], None]


@dataclass
class Outcome:
    written: list[NoteWrite] = field(default_factory=list)
    # By the PV's name: the reply to its write, which is the PV as it was then stored, or else the error.
    replies: dict[str, bytes] = field(default_factory=dict)
    errors: dict[str, ClusterError] = field(default_factory=dict)
    # True if some writes were never tried, or their PVs kept changing.
    cut_short: bool = False


def write_notes(
    connection: Connection,
    wanted: Sequence[T],
    prepare: Prepare[T],
    journal: Journal = lambda _: None,
    seconds: float = float("inf"),
) -> Outcome:
    """Send the writes in order, for at most about `seconds`. Raise ClusterError if the PVs cannot be read."""
    sender = _Sender[T](connection, journal, time.monotonic() + seconds)
    tries_left = MOST_TRIES
    while wanted and tries_left and not sender.outcome.cut_short:
        written = len(sender.outcome.written)
        wanted = sender.send(prepare(sender.client, wanted))
        tries_left -= len(sender.outcome.written) == written
    sender.outcome.cut_short |= bool(wanted)
    return sender.outcome


class _Sender(Generic[T]):
    def __init__(self, connection: Connection, journal: Journal, deadline: float) -> None:
        self.outcome = Outcome()
        self.client = Client(connection, StepProgress(), self._save)
        self._journal, self._deadline = journal, deadline
        self._size = FIRST_WAVE
        self._wave: dict[Ref, NoteWrite] = {}

    def send(self, prepared: Iterable[tuple[T, NoteWrite]]) -> list[T]:
        """Send the writes. Return the items to prepare again, whose PV had changed or that got a 429."""
        again, waiting = list[T](), iter(prepared)
        while wave := list(islice(waiting, self._size)):
            if not self._wait_for_turn():
                self.outcome.cut_short = True
                break
            self._wave = {each.write.target: each for _, each in wave}
            answers = self.client.write_each([each.write for _, each in wave])
            busy = False
            for item, each in wave:
                name, answer = each.write.target.name, answers[each.write.target]
                self.outcome.errors.pop(name, None)
                if isinstance(answer, bytes):
                    self.outcome.written.append(each)
                    self.outcome.replies[name] = answer
                elif isinstance(answer, Changed):
                    again.append(item)
                else:
                    self.outcome.errors[name] = answer
                    if answer.status == TOO_MANY_REQUESTS:
                        busy = True
                        again.append(item)
            self._size = max(len(wave) // 2, 1) if busy else min(self._size * 2, LARGEST_WAVE)
        return again

    def _wait_for_turn(self) -> bool:
        """Wait as long as the server has asked, and return whether another wave is worth sending."""
        connection, errors = self.client.connection, self.outcome.errors.values()
        pause = max(connection.busy_until - time.monotonic(), 0)
        late = bool(self._wave) and time.monotonic() + pause >= self._deadline
        # Give up after many refusals only if nothing was written. A webhook may refuse just some PVs.
        refused = [each for each in errors if each.status != TOO_MANY_REQUESTS]
        hopeless = len(refused) >= MOST_REFUSALS_AT_FIRST and not self.outcome.written
        unreachable = not all(isinstance(each, Rejected) for each in errors)
        if late or hopeless or unreachable or pause > connection.patience.longest_retry_after:
            return False
        time.sleep(pause)
        return True

    def _save(self, entry: Entry) -> None:
        self._journal([(self._wave[each.target], each) for each in entry.all])
