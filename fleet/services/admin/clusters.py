"""Registers, configures and removes clusters. Nothing here calls a cluster."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from django.db import IntegrityError, transaction

from fleet.models import Cluster, Plan, Role, User
from fleet.services.admin import scope_changes
from fleet.services.admin.config import following
from fleet.services.approvals import freezing
from fleet.services.core import access, audit, connections, credentials, names
from fleet.services.core.errors import Invalid, Refused
from fleet.services.inventory import ledger, schedule, tracker
from fleet.services.notices import news, outbox
from fleet.services.plans import lifecycle
from reconciler.model.policy import Policy
from reconciler.model.reasons import Reason
from reconciler.model.validation import explain


def named(name: str) -> Cluster:
    names.check_cluster_name(name)
    if cluster := Cluster.objects.filter(name=name).first():
        return cluster
    raise Invalid(Reason("not-found", f"There is no cluster named {name}."))


def register(
    actor: User | None,
    name: str,
    cluster: Cluster,
    *,
    allow_writes: bool = False,
    labels: Mapping[str, str] | None = None,
    policy: Mapping[str, Any] | None = None,
) -> Cluster:
    access.require(actor, Role.ADMIN)
    names.check_cluster_name(name)
    cluster.name = name
    _apply(cluster, allow_writes, labels, None)
    with credentials.sealed(cluster), transaction.atomic():
        wanted = following.wanted_for(cluster, cluster.labels)
        for layer in (wanted.policy, policy):
            _apply(cluster, None, None, layer)
        try:
            cluster.save()
        except IntegrityError:
            raise Invalid(
                Reason("name-taken", f"There is already a cluster named {name}. Choose another name.")
            ) from None
        mode = "with writes allowed" if allow_writes else "read-only"
        data = {**_connection_details(cluster), **_settings(cluster)}
        _record(actor, cluster, "registered", f"Registered cluster {name}, {mode}", data)
        scope_changes.policy_changed(actor, cluster, Policy())
        following.follow_approvals(cluster, following.NOTHING, wanted)
    return cluster


def register_inline(
    actor: User | None, name: str, kubeconfig: str, *, context: str | None = None, **options: Any
) -> Cluster:
    access.require(actor, Role.ADMIN)
    return register(actor, name, connections.inline_credentials(kubeconfig, context), **options)


def register_file(
    name: str, path: str | Path | None, *, context: str | None = None, **options: Any
) -> Cluster:
    return register(None, name, connections.file_credentials(path, context), **options)


def register_upload(actor: User | None, name: str, *, labels: Mapping[str, str] | None = None) -> Cluster:
    return register(actor, name, Cluster(source=Cluster.Source.UPLOAD), labels=labels)


@transaction.atomic
@audit.gathered()
def update(
    actor: User | None,
    cluster: Cluster,
    *,
    allow_writes: bool | None = None,
    policy: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Cluster:
    """Change the cluster's settings, and return the updated cluster.

    `policy` is merged into the current policy, and a None value restores a field's default. `labels` replaces
    all labels, and applies what the fleet's file says for the new ones.
    """
    access.require(actor, Role.ADMIN, cluster)
    current = _locked(cluster)
    before, former_policy = _settings(current), current.policy
    _apply(current, allow_writes, labels, None)
    was = now = following.NOTHING
    if current.labels != before["labels"]:
        was, now = (following.wanted_for(current, each) for each in (before["labels"], current.labels))
    for layer in (following.policy_changes(was, now, former_policy) or None, policy):
        _apply(current, None, None, layer)
    changes = {k: {"from": before[k], "to": v} for k, v in _settings(current).items() if v != before[k]}
    if changes:
        current.save(update_fields=["allow_writes", "labels", "policy_overrides"])
        schedule.read_soon(current)
        if "allow_writes" in changes and not current.allow_writes:
            freezing.stop_plans_of(current)
        scope_changes.policy_changed(actor, current, former_policy)
        said = ", ".join(f"{k} to {msgspec.json.encode(c['to']).decode()[:80]}" for k, c in changes.items())
        _record(actor, current, "changed", f"Set {said} on cluster {cluster}", changes)
        following.follow_approvals(current, was, now)
    cluster.refresh_from_db()
    return cluster


def replace_credentials(actor: User | None, cluster: Cluster, new: Cluster) -> Cluster:
    """Give a cluster new credentials, and keep its write setting, scopes and approvals.

    That is safe because the stored identity is still checked. If there is none yet and the address changes,
    nothing shows that it is the same cluster, so writes are turned off. This needs an admin of the fleet,
    since a kubeconfig makes the server call an address.
    """
    access.require(actor, Role.ADMIN)
    with credentials.sealed(new), transaction.atomic():
        current = _locked(cluster)
        if current.source == Cluster.Source.UPLOAD:
            raise Refused(
                "cluster-is-dump", f"{cluster} is an uploaded dump. Add the live cluster under another name."
            )
        fields = {field: getattr(new, field) for field in connections.CREDENTIAL_FIELDS}
        Cluster.objects.filter(pk=cluster.pk).update(**fields)
        if not current.identity and new.server != current.server:
            update(actor, cluster, allow_writes=False)
        schedule.read_soon(current)
        data = {"from": _connection_details(current), "to": _connection_details(new)}
        _record(actor, current, "credentials-replaced", f"Gave cluster {cluster} new credentials", data)
    cluster.refresh_from_db()
    return cluster


def reconfigure(actor: User | None, cluster: Cluster, new: Cluster | None, **settings: Any) -> None:
    """Update the settings and, if `new` is given, replace the credentials, all in one transaction."""
    if new is None:
        update(actor, cluster, **settings)
        return
    # Key rotation must stay blocked until the outer transaction commits.
    with credentials.sealed(new), transaction.atomic(), audit.gathered():
        replace_credentials(actor, cluster, new)
        update(actor, cluster, **settings)


@transaction.atomic
def forget_identity(actor: User | None, cluster: Cluster) -> None:
    """Clear the stored identity of a cluster that was rebuilt.

    The next contact accepts whichever cluster answers, so writes are turned off.
    """
    access.require(actor, Role.ADMIN)
    current = _locked(cluster)
    _refuse_while_applying(current)
    Cluster.objects.filter(pk=cluster.pk).update(identity="", allow_writes=False)
    tracker.forget(cluster)
    schedule.read_soon(current)
    summary = f"Forgot the identity of cluster {cluster} and made it read-only"
    _record(actor, current, "identity-forgotten", summary, {"identity": current.identity})
    cluster.refresh_from_db()


@transaction.atomic
def remove(actor: User | None, cluster: Cluster) -> None:
    """Forget the cluster with its findings, plans and grants. Its losses and savings stay.

    Nothing in the cluster itself changes.
    """
    access.require(actor, Role.ADMIN)
    current = _locked(cluster)
    _refuse_while_applying(current)
    data = {
        **_connection_details(current),
        "grants": [f"{grant.user}: {grant}" for grant in current.grants.all()],
    }
    outbox.end_all(current, "No longer watched, as the cluster was removed")
    if current.policy.protect and not current.uploaded:
        news.protection_ended(current, f"{actor or 'Someone'} removed the cluster from Fleetkeeper.")
    ledger.keep_prices(current)
    Cluster.objects.filter(pk=current.pk).delete()
    _record(actor, current, "removed", f"Removed cluster {cluster}", data)


def _apply(
    cluster: Cluster,
    allow_writes: bool | None,
    labels: Mapping[str, str] | None,
    policy: Mapping[str, Any] | None,
) -> None:
    if allow_writes and cluster.source == Cluster.Source.UPLOAD:
        raise Invalid("An uploaded dump is always read-only.")
    if allow_writes is not None:
        cluster.allow_writes = allow_writes
    if labels is not None:
        cluster.labels = names.checked_labels(labels)
    if policy is not None:
        cluster.policy_overrides = _merged_policy(cluster.policy_overrides, policy)


def _merged_policy(overrides: dict[str, Any], changes: object) -> dict[str, Any]:
    if not isinstance(changes, Mapping):
        raise Invalid('The policy must be an object, such as {"second_person": true}.')
    if unknown := [ascii(name)[:80] for name in changes if name not in Policy.__struct_fields__]:
        raise Invalid(f"A policy has no {unknown[0]}. Its fields are {', '.join(Policy.__struct_fields__)}.")
    merged = {name: value for name, value in {**overrides, **changes}.items() if value is not None}
    try:
        values = _plain(msgspec.convert(merged, Policy))
    except msgspec.ValidationError as error:
        raise Invalid(f"The policy is not valid. {explain(error, merged)}") from None
    except UnicodeError as error:
        raise Invalid(f"The policy is not valid: {error}.") from None
    defaults = _plain(Policy())
    return {name: value for name, value in values.items() if value != defaults[name]}


def _plain(policy: Policy) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(policy), type=dict[str, Any])


def _settings(cluster: Cluster) -> dict[str, Any]:
    return {"allow_writes": cluster.allow_writes, "labels": cluster.labels, **_plain(cluster.policy)}


def _connection_details(cluster: Cluster) -> dict[str, str]:
    return {"source": cluster.source, "server": cluster.server, "context": cluster.context}


def _locked(cluster: Cluster) -> Cluster:
    """Lock the cluster's row and the gate until the transaction ends, and return the cluster as it is now.

    With the gate locked, no plan is approved or started under the settings that are about to change.
    """
    current = Cluster.objects.select_for_update(no_key=True).filter(pk=cluster.pk).first()
    if current is None:
        raise Refused("cluster-removed", f"Cluster {cluster} has been removed.")
    with lifecycle.gate_lock():
        return current


def _refuse_while_applying(cluster: Cluster) -> None:
    if plan := Plan.objects.filter(cluster=cluster).active().first():
        raise Refused(
            "plan-running", f"Plan {plan.pk} is still running in {cluster}. Let it end, or cancel it, first."
        )


def _record(actor: User | None, cluster: Cluster, event: str, summary: str, data: dict[str, Any]) -> None:
    audit.record(actor, f"cluster.{event}", summary, cluster=cluster, target=f"Cluster/{cluster}", data=data)
