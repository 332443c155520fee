"""Caches results computed from one snapshot, so that the next snapshot recomputes only what has changed.

`recall(snapshot, function, *arguments)` returns `function(snapshot, *arguments)`. On a `Remembering` snapshot
it also records each lookup that the function makes, and keeps the result. The next snapshot inherits every
result whose lookups would all give the same answers:

| The function used             | Its result is dropped when                                    |
|-------------------------------|---------------------------------------------------------------|
| `snapshot.pods_using(claim)`  | a pod that names that PVC, or used to, comes, changes or goes |
| `snapshot.nodes.get("big")`   | the node of that name comes, changes or goes                  |
| `snapshot.all(Volume)`        | any PV comes, changes or goes                                 |
| an argument                   | it is called with one that is not equal                       |
| an argument that is the time  | always: a result that depends on the clock is never kept      |

So no rule has to declare what it depends on. In return, the function must take everything from its arguments.
It must not use the system's clock. It may use the database only if an argument changes whenever the rows do.
Nobody may change an argument or a result afterwards.
"""

import weakref
from bisect import insort
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from operator import is_
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from msgspec.structs import replace

from reconciler.model.disks import Disks
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.model.snapshot import ALL_NAMESPACES, Coverage, Snapshot, Unread, sort_key

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")

# A lookup is recorded as a hash of the index's name and the key, or of the name alone if the whole index was
# used. A collision only causes a needless recomputation.
_ANY_OBJECT, _COVERAGE, _CLOCK = hash("objects"), hash("coverage"), hash("clock")
_INDEXES = frozenset(name for name, value in vars(Snapshot).items() if isinstance(value, cached_property))


def recall(
    snapshot: Snapshot,
    function: Callable[[Snapshot, *Arguments], R],
    *arguments: *Arguments,
    subject: Hashable = None,
) -> R:
    """Return `function(snapshot, *arguments)`, from memory if nothing that it looked at has changed.

    One result is kept for each function and `subject`, such as the UID of the PV that it is called for.
    """
    if not isinstance(snapshot, (Remembering, _Recorder)):
        return function(snapshot, *arguments)
    value: R = snapshot.result_of(function, subject, arguments).value
    return value


class _Result(NamedTuple):
    value: Any
    # The call's arguments, with None in place of the time.
    arguments: tuple[object, ...]
    lookups: tuple[int, ...]


class Remembering(Snapshot):
    """A snapshot that keeps the results of `recall`, and inherits an earlier one's that are still valid.

    An object counts as unchanged only if both snapshots have the very same instance. Nothing is inherited
    unless they cover the same kinds and have equal `terms`.
    """

    def __init__(self, snapshot: Snapshot, earlier: "Remembering | None", terms: object = None) -> None:
        self._plain = {name: value for name, value in vars(snapshot).items() if name not in _INDEXES}
        vars(self).update(self._plain)
        # Leave out the clock skew, which differs at each read. It invalidates only the results that used it.
        steady = {"objects": None, "coverage": replace(self.coverage, clock_skew=timedelta())}
        self._terms = terms, self._plain | steady
        self._results: dict[Hashable, _Result] = {}
        # The names of the indexes in which any result has looked up a key.
        self.indexes_used: set[str] = set()
        if earlier and earlier._terms == self._terms:
            self._take_over(earlier)

    def __copy__(self) -> Snapshot:
        """Return a snapshot that remembers nothing, since a copy is made in order to be changed."""
        plain = Snapshot.__new__(Snapshot)
        vars(plain).update(self._plain, **{name: vars(self)[name] for name in _INDEXES & vars(self).keys()})
        return plain

    def result_of(self, function: Callable[..., Any], subject: Hashable, given: tuple[Any, ...]) -> _Result:
        """Return the function's result with its lookups. It is called only if no result is remembered."""
        arguments = tuple([None if isinstance(each, datetime) else each for each in given])
        result = self._results.get((function, subject))
        if result is None or result.arguments != arguments:
            recorder = _Recorder(self, self._plain)
            value = recorder.call(function, given)
            result = _Result(value, arguments, tuple(recorder.lookups))
            if _CLOCK not in recorder.lookups:
                self._results[function, subject] = result
        return result

    @cached_property
    def _by_id(self) -> dict[int, Object]:
        return dict(zip(map(id, self.objects), self.objects, strict=True))

    def _take_over(self, earlier: "Remembering") -> None:
        if len(earlier.objects) == len(self.objects) and all(map(is_, earlier.objects, self.objects)):
            self._by_id = earlier._by_id
        before, after = earlier._by_id, self._by_id
        gone = [before[each] for each in before.keys() - after.keys()] if before is not after else []
        new = [after[each] for each in after.keys() - before.keys()] if before is not after else []
        # To find the index keys that the changes affect, index a snapshot of the changed objects alone.
        changes = Snapshot((*gone, *new), self.coverage)
        touched = {_ANY_OBJECT} if changes.objects else set()
        if earlier.coverage != self.coverage:
            touched.add(_COVERAGE)
        built = {
            name: index for name, index in vars(earlier).items() if name in _INDEXES and _is_keyed(index)
        }
        for name in earlier.indexes_used | built.keys():
            if keys := getattr(changes, name):
                touched.update([hash(name), *(hash((name, key)) for key in keys)])
            elif name in built:
                vars(self)[name] = built[name]
        if changes.objects:
            self._by_type = earlier._by_type | {
                model: _in_order(earlier.all(model), after, [each for each in new if type(each) is model])
                for model in changes._by_type
            }
        self.indexes_used = set(earlier.indexes_used)
        self._results = dict(earlier._results)
        for key, result in earlier._results.items() if touched else ():
            if not touched.isdisjoint(result.lookups):
                del self._results[key]


def _is_keyed(index: object) -> bool:
    return isinstance(index, (dict, set))


def _in_order(earlier: list[Object], kept_ids: Container[int], new: Iterable[Object]) -> list[Object]:
    items = [each for each in earlier if id(each) in kept_ids]
    for each in new:
        insort(items, each, key=sort_key)
    return items


class _Recorder(Snapshot):
    """Stands in for a snapshot during one call of a function, and notes what the function looks at."""

    def __init__(self, source: Remembering, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._source = source
        self.lookups: set[int] = set()

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Call the function with a stand-in for the time, and again with the real one if it needs that."""
        given = [_Clock.at(each, self.lookups) if isinstance(each, datetime) else each for each in arguments]
        clocks = [weakref.ref(each) for each in given if type(each) is _Clock]
        if not clocks:
            return function(self, *arguments)
        # Compiled code, such as msgspec's encoder, refuses a stand-in. Any other TypeError comes again below.
        with suppress(TypeError):
            value = function(self, *given)
            del given
            # A stand-in that is still referenced may be part of the result.
            if all(each() is None for each in clocks):
                return value
        self.lookups.add(_CLOCK)
        return function(self, *arguments)

    def result_of(self, function: Callable[..., Any], subject: Hashable, given: tuple[Any, ...]) -> _Result:
        """Serve a `recall` inside another. The outer result depends on all that the inner one does."""
        result = self._source.result_of(function, subject, given)
        self.lookups.update(result.lookups)
        return result

    @property
    def objects(self) -> tuple[Object, ...]:  # type: ignore[override]
        self.lookups.add(_ANY_OBJECT)
        return self._source.objects

    @property
    def coverage(self) -> Coverage:  # type: ignore[override]
        self.lookups.add(_COVERAGE)
        return self._source.coverage

    def gaps(self, needed: Iterable[Kind], namespace: str = ALL_NAMESPACES) -> list[Unread]:
        return self._source.gaps(needed, namespace)

    @cached_property
    def _disks(self) -> Disks:
        build: Callable[[Snapshot], Disks] = vars(Snapshot)["_disks"].func
        return recall(self, build)

    def index(self, name: str) -> Any:
        index = getattr(self._source, name)
        if not _is_keyed(index):
            self.lookups.add(_ANY_OBJECT)
            return index
        self._source.indexes_used.add(name)
        if isinstance(index, dict):
            return _Index(name, index, self.lookups)
        self.lookups.add(hash(name))
        return index


class _OnFirstUse:
    """Gives a recorder one of the indexes, as a plain attribute from then on.

    `cached_property` would do, but on Python 3.11 it takes a lock that all threads share.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, recorder: _Recorder, _: type) -> Any:
        index = vars(recorder)[self._name] = recorder.index(self._name)
        return index


for _name in _INDEXES - vars(_Recorder).keys():
    setattr(_Recorder, _name, _OnFirstUse(_name))


class _Index(Mapping[Any, Any]):
    """Stands in for one of a snapshot's dicts, and notes which keys are asked for."""

    __slots__ = ("_index", "_lookups", "_name")

    def __init__(self, name: str, index: dict[Any, Any], lookups: set[int]) -> None:
        self._name, self._index, self._lookups = name, index, lookups

    def get(self, key: Any, default: Any = None) -> Any:
        self._lookups.add(hash((self._name, key)))
        return self._index.get(key, default)

    def __getitem__(self, key: Any) -> Any:
        self._lookups.add(hash((self._name, key)))
        return self._index[key]

    def __contains__(self, key: Any) -> bool:
        self._lookups.add(hash((self._name, key)))
        return key in self._index

    def __iter__(self) -> Iterator[Any]:
        self._lookups.add(hash(self._name))
        return iter(self._index)

    def __len__(self) -> int:
        self._lookups.add(hash(self._name))
        return len(self._index)


class _Clock(datetime):
    """Stands in for the time, and notes any use of it."""

    _use: Callable[[], datetime]

    @classmethod
    def at(cls, moment: datetime, lookups: set[int]) -> "_Clock":
        def use() -> datetime:
            lookups.add(_CLOCK)
            return moment

        # `moment` may be an outer `recall`'s clock. Copy it in a way that does not count as using it.
        clock = cls(*datetime.__reduce__(moment)[1])
        clock._use = use
        return clock

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_use")(), name)


def _forward(name: str) -> Callable[..., Any]:
    return lambda clock, *arguments: getattr(clock, name)(*arguments)


# Python looks operators up on the class, bypassing `__getattribute__`, so each is forwarded here.
for _name in (
    "add",
    "radd",
    "sub",
    "rsub",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "hash",
    "str",
    "repr",
    "format",
):
    setattr(_Clock, f"__{_name}__", _forward(f"__{_name}__"))
