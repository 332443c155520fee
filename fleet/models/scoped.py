"""Permissions live in the queryset: every page, API route, export and metric starts from `visible_to`."""

from typing import Any, Self, TypeVar

from django.db import models
from django.db.models import Q

from fleet.models.people import Role, User
from reconciler.model import globs, kinds
from reconciler.model.meta import Ref

M = TypeVar("M", bound=models.Model)


@models.CharField.register_lookup
class _AnyGlob(models.Lookup):
    lookup_name = "any_glob"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, _ = self.process_lhs(compiler, connection)
        # A valid glob contains none of LIKE's own wildcards, so nothing needs escaping.
        patterns = [glob.replace("*", "%").replace("?", "_") for glob in self.rhs]
        # Group the terms, because SQLite refuses a chain of a thousand ORs.
        sizes = (len(patterns[start : start + 50]) for start in range(0, len(patterns), 50))
        groups = (" OR ".join([f"{column} LIKE %s"] * size) for size in sizes)
        return f"({column} <> '' AND (({') OR ('.join(groups)})))", patterns


def in_namespaces(*patterns: str) -> Q:
    """Return a filter for the rows whose namespace matches any of these names or globs."""
    if any(map(globs.is_glob, patterns)):
        return Q(namespace__any_glob=patterns)
    return Q(namespace__in=patterns)


class ScopedQuerySet(models.QuerySet[M]):
    """A queryset of rows with a cluster and a namespace. A row with none needs a cluster-wide role."""

    def visible_to(self, user: User, role: Role = Role.VIEWER) -> Self:
        allowed = Q(pk__in=[])
        for grant in user.grants.all():
            if grant.role < role:
                continue
            if grant.cluster_id is None:
                return self
            allowed |= Q(cluster_id=grant.cluster_id) & (
                Q(namespace=grant.namespace) if grant.namespace else Q()
            )
        return self.filter(allowed)


class NarrowedManager(models.Manager[M]):
    """A manager of only the rows that meet a condition, for a proxy model on a shared table."""

    def __init__(self, condition: Q | None = None) -> None:
        super().__init__()
        # Django makes the managers of relations with no arguments.
        self._condition = condition or Q()

    def get_queryset(self) -> ScopedQuerySet[M]:
        return ScopedQuerySet[M](self.model, using=self._db).filter(self._condition)

    def visible_to(self, user: User, role: Role = Role.VIEWER) -> ScopedQuerySet[M]:
        return self.get_queryset().visible_to(user, role)


class Owned(models.Model):
    """An object's owner, from the policy's `owner_labels`, and the workload that it is or was part of."""

    owner = models.CharField(max_length=100, blank=True, default="")
    workload = models.CharField(max_length=317, blank=True, default="")

    class Meta:
        abstract = True


class ClusterObject(models.Model):
    """A row about one object in a cluster."""

    cluster = models.ForeignKey("Cluster", models.CASCADE)
    api_version = models.CharField(max_length=317)
    kind = models.CharField(max_length=63)
    # The namespace that decides who may see the row. For a PV, it is that of its PVC.
    namespace = models.CharField(max_length=63, blank=True)
    name = models.CharField(max_length=253)
    uid = models.CharField(max_length=64)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.ref)

    @property
    def ref(self) -> Ref:
        kind = kinds.kind_of(self.api_version, self.kind)
        namespace = "" if kind and not kind.namespaced else self.namespace
        return Ref(self.kind, namespace, self.name, self.uid, self.api_version)
