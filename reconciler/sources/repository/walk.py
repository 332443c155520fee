"""Renders a repository before and after a change, and keeps what differs.

The walk starts at the targets. Whenever it renders a deployer, such as an Argo CD Application, it renders
that deployer's source too.

A *unit* is what one target or one deployer renders. The tools apply a unit as a whole, so all its objects go
into the check if any of them changes, and none does otherwise. For example, if a target renders the
Applications shop and blog, and only shop's chart changes, the check gets shop and all its objects, and
nothing of blog. Each object is annotated with its `Origin`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from reconciler.controllers.application_sets import generated_by
from reconciler.controllers.gitops import inputs_of, target_namespace
from reconciler.model import deployers
from reconciler.model.keys import Key
from reconciler.model.manifest import COMPARED, Json, Origin, dict_at
from reconciler.model.phrases import listed
from reconciler.sources.bundles import may_be_dump
from reconciler.sources.errors import BadFile
from reconciler.sources.manifests import manifests_in, may_have_namespace, with_origin
from reconciler.sources.repository import argo_sources, flux_sources
from reconciler.sources.repository.programs import Failed
from reconciler.sources.repository.recipes import CHART, Chart, Kustomize, Recipe
from reconciler.sources.repository.side import Side
from reconciler.sources.repository.targets import TARGETS_FILE, Place, Target

MOST_UNITS = 5000

Objects = dict[Key, Json]
# Given a deployer's own cluster and the name or address of its destination, returns that cluster.
Locate = Callable[[Place, str], Place | None]


class Rendered(NamedTuple):
    """The input to one cluster's check: the objects before the change, and after it."""

    base: list[Json]
    manifests: list[Json]


@dataclass
class _Unit:
    # The deployer, and the cluster that it is in.
    parent: Key | None
    home: Place
    # Each pair is (before, after): the cluster that the objects go to, and the objects.
    places: tuple[Place, Place]
    objects: tuple[Objects, Objects]
    changed: bool


@dataclass(frozen=True)
class _Deployer:
    """A deployer on one side of the change."""

    side: Side
    key: Key
    # Empty if the deployer does not exist on this side.
    body: Json
    # The objects rendered so far for its cluster.
    around: Objects

    @cached_property
    def recipes(self) -> list[Recipe]:
        if not self.body or self.key.type == deployers.APPLICATION_SET:
            return []
        if self.key.type == deployers.APPLICATION:
            return list(argo_sources.recipes(self.side, self.key, self.body))
        return [flux_sources.recipe(self.side, self.key, self.body, self.around)]

    @property
    def stamps(self) -> list[bytes]:
        return [recipe.stamp for recipe in self.recipes]

    @property
    def chart_names(self) -> set[str]:
        charts = (each for each in self.recipes if isinstance(each, Chart))
        return {each.name for each in charts} - {""}

    @property
    def inputs(self) -> dict[Key, Json | None]:
        return {each: self.around.get(each) for each in inputs_of(self.key, self.body)}

    @property
    def revisions(self) -> list[object]:
        return [*argo_sources.revisions(self.body), *flux_sources.revisions(self.key, self.body, self.around)]


@dataclass
class Walk:
    sides: tuple[Side, Side]
    locate: Locate
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The result of each recipe, by its stamp.
        self._cache: dict[bytes, list[Json] | Failed] = {}
        self._units: list[_Unit] = []
        self._objects: dict[Place, tuple[Objects, Objects]] = defaultdict(lambda: ({}, {}))
        self._waiting: set[tuple[Place, Key]] = set()
        self._visited: set[tuple[Place, Key]] = set()
        self._unrendered: dict[tuple[Place, Key], str] = {}
        # Deployers that could not be rendered, and so may contain further deployers that use changed files.
        self._opaque: dict[tuple[Place, Key], str] = {}
        self._followed: dict[tuple[Place, Key], set[Place]] = defaultdict(set)
        self._read = {TARGETS_FILE}

    def run(
        self, targets: tuple[Iterable[Target], Iterable[Target]], changed_files: set[str]
    ) -> dict[Place, Rendered]:
        """Return what to check in each cluster. Raise Failed if a target cannot be rendered.

        If a deployer's source cannot be rendered, that is recorded in its `Origin`, for the check to report.
        """
        old, new = (
            {(t.cluster, t.context, t.path, t.namespace, t.release): t for t in side} for side in targets
        )
        for name in old | new:
            place = Place(*name[:2])
            objects = self._of_target(0, old.get(name)), self._of_target(1, new.get(name))
            self._add(_Unit(None, place, (place, place), objects, objects[0] != objects[1]))
        while self._waiting:
            if len(self._units) > MOST_UNITS:
                raise Failed(f"The repository has more than {MOST_UNITS:,} deployers. Check it in parts.")
            place, key = min(self._waiting, key=self._turn)
            self._waiting.remove((place, key))
            self._visited.add((place, key))
            self._visit(place, key)
        missed = sorted(
            name for name in changed_files - self._read if may_be_dump(name) or name.endswith(".tpl")
        )
        if missed:
            self._unrendered = self._opaque | self._unrendered
            self.notes.append(f"No target or deployer leads to these changed files: {listed(missed)}.")
        return self._assembled()

    def _turn(self, waiting: tuple[Place, Key]) -> tuple[bool, bool, Place, Key]:
        """Return the sort key for which deployer to render next.

        A Flux object comes later if it lacks a source or a ConfigMap, which another deployer may still
        render.
        """
        place, key = waiting
        after = self._objects[place][1]
        lacking = any(
            each not in after and each.name != flux_sources.OWN_SOURCE
            for each in inputs_of(key, after.get(key, {}))
        )
        return key.type == deployers.HELM_RELEASE, lacking, place, key

    def _of_target(self, side: int, target: Target | None) -> Objects:
        root, pull = self.sides[side].root, self.sides[side].pull_charts
        path = root / target.path if target else root
        if target is None or not path.exists():
            if target and not any((each.root / target.path).exists() for each in self.sides):
                raise Failed(f"The repository has no {target.path}.")
            return {}
        recipe: Recipe = Kustomize(root, path, {}, pull)
        if (path / CHART).exists():
            values = tuple(root / each for each in target.values)
            release = target.release or (self.sides[1].root / target.path).resolve().name
            recipe = Chart(root, path, release, target.namespace, values, ("--is-upgrade",), pull)
        self._read.update(recipe.files)
        try:
            return _keyed(self._render(recipe), target.namespace)
        except Failed as error:
            raise Failed(f"{target.path} cannot be rendered{' in the base' * (not side)}: {error}") from None

    def _render(self, recipe: Recipe) -> list[Json]:
        if recipe.stamp not in self._cache:
            try:
                self._cache[recipe.stamp] = recipe.render()
            except Failed as error:
                self._cache[recipe.stamp] = error
            except OSError as error:
                self._cache[recipe.stamp] = Failed(f"One of its files cannot be read: {error.strerror}.")
        if isinstance(found := self._cache[recipe.stamp], Failed):
            raise found
        return found

    def _add(self, unit: _Unit) -> None:
        self._units.append(unit)
        for side, (place, objects) in enumerate(zip(unit.places, unit.objects, strict=True)):
            self._objects[place][side].update(objects)
            self._waiting |= {
                (place, key) for key in objects if key.type in deployers.DEPLOYERS
            } - self._visited

    def _visit(self, place: Place, key: Key) -> None:
        before, after = (
            _Deployer(side, key, objects.get(key, {}), objects)
            for side, objects in zip(self.sides, self._objects[place], strict=True)
        )
        self._read.update(name for recipe in (*before.recipes, *after.recipes) for name in recipe.files)
        new_source = before.stamps != after.stamps
        edited = new_source or (before.body, before.inputs) != (after.body, after.inputs)
        is_set = key.type == deployers.APPLICATION_SET
        if not (edited or is_set or any(recipe.may_hold_deployers for recipe in after.recipes)):
            return
        try:
            places = (
                self._destination(place, key, before.body or after.body),
                self._destination(place, key, after.body or before.body),
            )
            old, new = self._both_renderings(place, before, after)
        except Failed as error:
            if before.body and after.body and new_source:
                self._unrendered[place, key] = str(error)
            elif after.body and (is_set or any(recipe.names_sources for recipe in after.recipes)):
                self._opaque[place, key] = f"{error} It may lead to files that have changed."
            return
        self._add(_Unit(key, place, places, (old, new), edited or old != new))

    def _both_renderings(self, place: Place, before: _Deployer, after: _Deployer) -> tuple[Objects, Objects]:
        """Return the deployer's objects before and after the change.

        Raise Failed if comparing them would not show what the change does.
        """
        if before.body and after.body:
            on_a_branch = any(each.root == after.side.root and each.files for each in after.recipes)
            if on_a_branch and before.revisions != after.revisions:
                raise Failed("It follows another branch.")
            if after.key.type == deployers.HELM_RELEASE and len(before.chart_names | after.chart_names) > 1:
                raise Failed("Its chart gets another name, so Flux uninstalls the release.")
            if any(
                key.kind == "Secret" and before.inputs.get(key) != each for key, each in after.inputs.items()
            ):
                raise Failed("It takes values from a Secret that changes.")
        new = self._children(after)
        try:
            old = self._children(before)
        except Failed as error:
            if not new or any(each.type in deployers.DEPLOYERS for each in new):
                raise
            # The change repairs a broken source. Its objects can still be compared with the live ones.
            old, self._unrendered[place, after.key] = {}, f"In the base: {error}"
        # Drop unchanged objects with a variable that Git does not define. They would seem to differ from the
        # live ones.
        for each in [each for each in new if each.known_kind in COMPARED and old.get(each) == new[each]]:
            if "postBuild" in dict_at(after.body, "spec") and b"${" in msgspec.json.encode(new[each]):
                del old[each], new[each]
        return old, new

    def _destination(self, place: Place, key: Key, deployer: Json) -> Place:
        if not (named := deployers.remote_destination(dict_at(deployer, "spec"))):
            return place
        if (found := self.locate(place, named)) is None:
            raise Failed(
                f"Its destination is no known cluster. Name it under `destinations` in {TARGETS_FILE}."
            )
        self._followed[place, key].add(found)
        return found

    def _children(self, deployer: _Deployer) -> Objects:
        key, body = deployer.key, deployer.body
        if key.type == deployers.APPLICATION_SET and body:
            if (applications := generated_by(body, deployer.side.folders)) is None:
                raise Failed("Its generators or its template need more than this repository.")
            return _keyed(applications, key.namespace)
        rendered = [each for recipe in deployer.recipes for each in self._render(recipe)]
        if key.type == deployers.KUSTOMIZATION:
            rendered = list(flux_sources.after_build(key, body, rendered, deployer.around))
        return _keyed(rendered, target_namespace(key, body))

    def _assembled(self) -> dict[Place, Rendered]:
        chosen: dict[Place, tuple[Objects, Objects]] = defaultdict(lambda: ({}, {}))
        parents: dict[tuple[Place, int, Key], Key | None] = {}
        wanted = set(self._unrendered)
        for unit in self._units:
            for side, (place, objects) in enumerate(zip(unit.places, unit.objects, strict=True)):
                parents |= {(place, side, key): unit.parent for key in objects}
                wanted |= {(place, key) for key in objects if unit.changed}
            if unit.changed and unit.parent:
                # Include the deployer, whose options say how the objects are applied. It may be in another
                # cluster.
                wanted.add((unit.home, unit.parent))
        for place, key in sorted(wanted):
            followed = self._followed.get((place, key), set())
            for side, objects in enumerate(self._objects[place]):
                if key in objects:
                    unrendered = self._unrendered.get((place, key), "") * side
                    origin = Origin(parents[place, side, key], unrendered, bool(followed))
                    chosen[place][side][key] = with_origin(objects[key], origin)
                    for there in followed - {place}:
                        chosen[there][side].setdefault(
                            key, with_origin(objects[key], Origin(None, unrendered, True))
                        )
        return {place: Rendered(*([*each.values()] for each in sides)) for place, sides in chosen.items()}


def _keyed(rendered: list[Json], namespace: str) -> Objects:
    """Return the objects by key, each with its namespace. Raises Failed if a check would refuse one."""
    found = {}
    for place, body in enumerate(rendered, 1):
        try:
            keys = [each.key for each in manifests_in(body, f"document {place}")]
        except BadFile as error:
            raise Failed(f"What it renders {error}") from None
        for key in keys:
            if namespace and not key.namespace and may_have_namespace(key):
                key = key._replace(namespace=namespace)
                body = body | {"metadata": dict_at(body, "metadata") | {"namespace": namespace}}
            found[key] = body
    return found
