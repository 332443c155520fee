"""`fleetkeeper user`, which manages people and their roles."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail, note

if TYPE_CHECKING:
    from fleet.models import User

app = typer.Typer(name="user", help="Add people, give them roles and make sign-in links.")


class RoleName(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"
    ADMIN = "admin"


RoleOption = Annotated[
    RoleName, typer.Option(case_sensitive=False, help="Each role includes the ones listed before it.")
]
ClusterOption = Annotated[
    str, typer.Option(help="Give the role in this cluster only, and not in the whole fleet.")
]
NamespaceOption = Annotated[str, typer.Option(help="Give the role only in this namespace of --cluster.")]


@app.command()
def add(name: str, role: RoleOption, cluster: ClusterOption = "", namespace: NamespaceOption = "") -> None:
    """Add a person, and print their one-time sign-in link."""
    with django_loaded(may_create=True):
        from fleet.models import Role
        from fleet.services.admin import clusters
        from fleet.services.admin.accounts import people, sign_in

        scope = clusters.named(cluster) if cluster else None
        user = people.find(name)
        if user is None:
            user = people.add(None, name, Role[role.name], scope, namespace)
        elif not user.grants.filter(role=Role[role.name], cluster=scope, namespace=namespace).exists():
            fail(f"There is already a user named {user}. Change their role with `fleetkeeper user grant`.")
        url = sign_in.new_link(None, user)
        note(
            f"{user} is {', '.join(map(str, user.grants.all()))}. This link signs them in once, within a day:"
        )
        typer.echo(url)


@app.command()
def link(name: str) -> None:
    """Print a new one-time sign-in link, which also lets its user choose a new password."""
    with django_loaded():
        from fleet.services.admin.accounts import people, sign_in

        typer.echo(sign_in.new_link(None, people.named(name)))


@app.command()
def grant(name: str, role: RoleOption, cluster: ClusterOption = "", namespace: NamespaceOption = "") -> None:
    """Give a person a role, replacing the one that they have in the same fleet, cluster or namespace."""
    with django_loaded():
        from fleet.models import Role
        from fleet.services.admin import clusters
        from fleet.services.admin.accounts import people

        scope = clusters.named(cluster) if cluster else None
        with _noting_stops(person := people.named(name)):
            given = people.grant(None, person, Role[role.name], scope, namespace)
        typer.echo(people.outcome_of(None, given))


@app.command()
def deactivate(name: str) -> None:
    """Deactivate a person, which ends their sessions, password and tokens."""
    with django_loaded():
        from fleet.services.admin.accounts import people

        with _noting_stops(person := people.named(name)):
            people.deactivate(None, person)
        typer.echo(f"Deactivated {name}.")


@app.command()
def reactivate(name: str) -> None:
    """Let a deactivated person sign in again, by a new link or through OIDC."""
    with django_loaded():
        from fleet.services.admin.accounts import people

        people.reactivate(None, people.named(name))
        typer.echo(f"Reactivated {name}.")


@app.command("list")
def list_users() -> None:
    """List people and their roles."""
    with django_loaded():
        from fleet.models import User

        for user in User.objects.order_by("username").prefetch_related("grants__cluster"):
            roles = ", ".join(map(str, user.grants.all())) or "no role"
            typer.echo(f"{user}: {roles}{'' if user.is_active else ' (deactivated)'}")


@contextmanager
def _noting_stops(person: "User") -> Iterator[None]:
    """Print what a change to the person's roles has stopped. Do not ask first, as scripts run this too."""
    from fleet.services.admin import stoppages

    with stoppages.of_person(person, confirmed=True) as stops:
        yield
    for sentence in stops:
        note(f"Warning: {sentence}")
