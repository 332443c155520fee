"""Manages users and their roles. An admin can give roles only where they are an admin themselves.

Roles change under `gate_lock`, as the standing approvals that rest on them do. The lock also keeps two admins
who remove each other at the same time from both succeeding.
"""

import re

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from fleet.models import Cluster, Grant, RefreshToken, Role, SignInLink, User
from fleet.models.scoped import ScopedQuerySet
from fleet.services.admin.accounts import tokens
from fleet.services.approvals import authority
from fleet.services.core import access, audit, names
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from reconciler.model.reasons import Reason

# ASCII only, so that no name in the audit log can be mistaken for another.
_USERNAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9@.+_-]{0,149}")


def find(name: str) -> User | None:
    return User.objects.filter(username__iexact=name).first() if _USERNAME.fullmatch(name) else None


def named(name: str) -> User:
    if user := find(name):
        return user
    raise Invalid(Reason("not-found", f"There is no user named {name[:150]!r}."))


def fleet_admin_grants() -> QuerySet[Grant]:
    return Grant.objects.filter(role=Role.ADMIN, cluster=None, user__is_active=True)


def grants_administered_by(user: User) -> QuerySet[Grant]:
    return ScopedQuerySet(Grant).visible_to(user, Role.ADMIN).select_related("cluster", "user")


def check_name_is_free(name: str) -> None:
    if not _USERNAME.fullmatch(name):
        raise Invalid("A user's name is up to 150 letters, digits and @ . + _ -, with no spaces or accents.")
    if name.lower() in (audit.SYSTEM, audit.ANONYMOUS):
        raise Invalid(f"The name {name} is reserved for the audit log. Choose another.")
    if find(name):
        raise Invalid(Reason("name-taken", f"There is already a user named {name}."))


@lifecycle.gate_lock()
@audit.gathered()
def add(
    actor: User | None, name: str, role: Role, cluster: Cluster | None = None, namespace: str = ""
) -> User:
    """Create a user with one role. Only fleet admins may, as whoever makes an account can sign in as it."""
    access.require(actor, Role.ADMIN)
    check_name_is_free(name)
    try:
        user = User.objects.create_user(name)
    except IntegrityError:
        raise Invalid(Reason("name-taken", f"There is already a user named {name}.")) from None
    audit.record(actor, "user.added", f"Added {user}", target=f"User/{user}")
    grant(actor, user, role, cluster, namespace)
    return user


@lifecycle.gate_lock()
@audit.gathered()
def grant(
    actor: User | None, user: User, role: Role, cluster: Cluster | None = None, namespace: str = ""
) -> Grant:
    """Give the user a role, replacing any role given by hand for the same fleet, cluster or namespace."""
    access.require(actor, Role.ADMIN, cluster, namespace)
    names.check_namespace(namespace)
    if namespace and cluster is None:
        raise Invalid("Choose the cluster that the namespace is in.")
    had_admin = fleet_admin_grants().exists()
    given, new = Grant.objects.get_or_create(
        user=user, cluster=cluster, namespace=namespace, from_oidc=False, defaults={"role": role}
    )
    if new:
        _record(actor, "grant.added", f"Made {user} {given}", given)
    elif given.role != role:
        former, given.role = given.get_role_display(), role
        given.save(update_fields=["role"])
        _after_role_removed(had_admin)
        _record(actor, "grant.changed", f"Made {user} {given}, in place of {former}", given)
    return given


def outcome_of(actor: User | None, given: Grant, *, revoked: bool = False) -> str:
    """Return a sentence that says what giving or revoking a role achieved, as another may outrank it."""
    covering = Q(cluster=None) | Q(cluster=given.cluster, namespace__in=["", given.namespace])
    least = given.role if revoked else given.role + 1
    other = Grant.objects.filter(covering, user=given.user, role__gte=least).order_by("-role").first()
    if other is None:
        return f"{given.user} is {'no longer' if revoked else 'now'} {given}."
    if actor and not access.can(actor, Role.ADMIN, other.cluster, other.namespace):
        source = "a wider role that you do not manage"
    else:
        source = f"their {'group' if other.from_oidc else 'role'} as {other}"
    done = f"Removed the role {given} from" if revoked else f"Gave the role {given} to"
    return f"{done} {given.user}, who stays {other.get_role_display()} there through {source}."


@lifecycle.gate_lock()
@audit.gathered()
def revoke(actor: User | None, given: Grant) -> None:
    access.require(actor, Role.ADMIN, given.cluster, given.namespace)
    if given.from_oidc:
        raise Refused(
            "role-from-group",
            f"This role comes from a group. Remove {given.user} from that group at the identity provider.",
        )
    had_admin = fleet_admin_grants().exists()
    if Grant.objects.filter(pk=given.pk).delete()[0]:
        _after_role_removed(had_admin)
        _record(actor, "grant.removed", f"{given.user} is no longer {given}", given)


@lifecycle.gate_lock()
@audit.gathered()
def follow_groups(user: User, wanted: list[Grant]) -> None:
    """Replace the roles that a user has through OIDC groups, even if that removes the last admin."""
    old = {(g.role, g.cluster_id, g.namespace): g for g in Grant.objects.filter(user=user, from_oidc=True)}
    new = {(g.role, g.cluster_id, g.namespace): g for g in wanted}
    lost = [given for key, given in old.items() if key not in new]
    gained = [given for key, given in new.items() if key not in old]
    for given in gained:
        given.user, given.from_oidc = user, True
        given.save()
    if lost:
        Grant.objects.filter(pk__in=[given.pk for given in lost]).delete()
        authority.void_lapsed()
    for given in lost:
        _record(None, "grant.removed", f"{user} is no longer {given}, by their groups", given)
    for given in gained:
        _record(None, "grant.added", f"Made {user} {given}, by their groups", given)


@lifecycle.gate_lock()
@audit.gathered()
def deactivate(actor: User | None, user: User) -> None:
    """Deactivate the user, and end their sessions, password, link and tokens for good."""
    access.require(actor, Role.ADMIN)
    had_admin = fleet_admin_grants().exists()
    # Sessions are signed with the password's hash, which this replaces with a random one.
    user.set_unusable_password()
    if not User.objects.filter(pk=user.pk, is_active=True).update(is_active=False, password=user.password):
        return
    SignInLink.objects.filter(user=user).delete()
    RefreshToken.objects.filter(user=user).delete()
    _after_role_removed(had_admin)
    for token in user.tokens.filter(revoked_at=None):
        tokens.revoke(actor, token)
    audit.record(actor, "user.deactivated", f"Deactivated {user}", target=f"User/{user}")
    user.is_active = False


@transaction.atomic
def reactivate(actor: User | None, user: User) -> None:
    access.require(actor, Role.ADMIN)
    if User.objects.filter(pk=user.pk, is_active=False).update(is_active=True):
        audit.record(actor, "user.reactivated", f"Reactivated {user}", target=f"User/{user}")
    user.is_active = True


def _after_role_removed(had_admin: bool) -> None:
    if had_admin and not fleet_admin_grants().exists():
        raise Refused(
            "last-administrator",
            "That would leave the fleet with no administrator. Make someone else one first.",
        )
    authority.void_lapsed()


def _record(actor: User | None, action: str, summary: str, given: Grant) -> None:
    audit.record(
        actor,
        action,
        summary,
        cluster=given.cluster,
        namespace=given.namespace,
        target=f"User/{given.user}",
        data={"role": given.get_role_display()},
    )
