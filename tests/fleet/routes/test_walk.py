"""Walks every page and API route as each kind of visitor."""

import copy
import json
import re
from dataclasses import dataclass, replace
from unittest import mock

import pytest
from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from fleet.services.admin import credential_check
from fleet.services.admin.accounts import tokens
from fleet.services.notices import delivery
from tests.fleet.kubeconfigs import TOKEN
from tests.fleet.routes import table, world
from tests.fleet.routes.table import ADMIN, APPROVER, OPERATOR, VIEWER
from tests.fleet.routes.world import BILLING, FLEET, MARKS, PROD, SHOP, STAGING, Visitor
from tests.fleet.staged_reads import tables_written

VISITORS = {
    "anonymous": Visitor(signed_in=False),
    "no role": Visitor(),
    "viewer": Visitor(VIEWER, FLEET),
    "operator": Visitor(OPERATOR, FLEET),
    "approver": Visitor(APPROVER, FLEET),
    "admin": Visitor(ADMIN, FLEET),
    "read-only token": Visitor(ADMIN, FLEET, read_only_token=True),
    "admin of the cluster": Visitor(ADMIN, PROD),
    "admin of the namespace": Visitor(ADMIN, SHOP),
    "admin of another namespace": Visitor(ADMIN, BILLING),
    "admin of another cluster": Visitor(ADMIN, STAGING),
}
INLINE_CODE = re.compile(r"<style|<script(?![^>]*\ssrc=)|<[^>]*\s(?:style|on[a-z]+|hx-on[\w:-]*)=")
# Written even by a request that is refused: when a token was last used, and the message for the next page.
BOOKKEEPING = {"apitoken", "django_session"}


@dataclass
class Reply:
    status: int
    text: str
    headers: dict
    wrote: set


def keep_off_the_network(patch):
    patch.setattr(credential_check, "check", lambda _: credential_check.Checked("server", "uid", [], []))
    patch.setattr(delivery, "post", lambda url, message: "")


@pytest.fixture(scope="module")
def built_world(django_db_setup, django_db_blocker):
    """Build the world once, in a transaction that holds each test's own and is rolled back at the end."""
    with django_db_blocker.unblock(), transaction.atomic(), pytest.MonkeyPatch.context() as patch:
        keep_off_the_network(patch)
        yield world.build(patch)
        transaction.set_rollback(True)


@pytest.fixture
def calls(built_world, db):
    return table.calls(built_world)


def clients_for(visitor, **options):
    """One with a session and one with a token."""
    if not visitor.signed_in:
        return Client(), Client()
    user, browser = world.user_for(visitor), Client(**options)
    browser.force_login(user)
    _, secret = tokens.create(None, user, read_only=visitor.read_only_token)
    return browser, Client(headers={"Authorization": f"Bearer {secret}"})


def request(client, call):
    data, options = call.data, {}
    if call.takes_token and call.method != "GET":
        data, options = json.dumps(data, cls=DjangoJSONEncoder), {"content_type": "application/json"}
    return getattr(client, call.method.lower())(reverse(call.route, args=call.args), data, **options)


def send(client, call):
    """Whatever the call changes is undone, so each meets the same world."""
    cookies = copy.deepcopy(client.cookies)
    with transaction.atomic():
        with tables_written() as wrote:
            reply = request(client, call)
            text = reply.getvalue().decode()
        transaction.set_rollback(True)
    client.cookies = cookies
    # Readiness tries a write from time to time, to tell a full disk.
    probes = {"heartbeat"} if call.route == "readyz" else set()
    return Reply(reply.status_code, text, reply.headers, wrote - BOOKKEEPING - probes)


def verdict(visitor, call):
    """The status to expect, and whether the call is allowed."""
    if call.public:
        # Someone who is signed in is told of a spent link on the overview.
        return (302 if call.route == "sign-in-link" and visitor.signed_in else call.ok), True
    if not visitor.signed_in:
        return (401 if call.takes_token else 302), False
    if visitor.read_only_token and call.method != "GET" and not call.only_reads:
        return 403, False
    if call.about and not visitor.holds(VIEWER, call.about):
        return call.hidden, False
    if call.role and not visitor.holds(call.role, call.scope):
        return call.denied, False
    return call.ok, True


def faults(visitor, call, reply):
    status, allowed = verdict(visitor, call)
    if reply.status != status:
        yield f"answered {reply.status}, not {status}"
    if (
        not visitor.signed_in
        and status == 302
        and "/accounts/login/" not in reply.headers.get("Location", "")
    ):
        yield "did not send them to sign in"
    if reply.wrote and (call.method == "GET" or call.only_reads or not allowed):
        yield f"wrote to {reply.wrote}"
    if allowed and status == 201 and "auditentry" not in reply.wrote:
        yield "made something without an audit entry"
    # A page may repeat what the visitor typed.
    text = reply.text
    for typed in (*call.args, *call.data.values()):
        text = text.replace(typed, "") if isinstance(typed, str) and "mark" in typed else text
    for scope, mark in MARKS.items():
        if mark in text and not visitor.holds(VIEWER, scope):
            yield f"showed {re.search(f'.{{0,80}}{mark}.{{0,40}}', text)[0]!r}"
    if TOKEN in reply.text or "v1:gAAAA" in reply.text:
        yield "showed credentials"
    if "no-store" not in reply.headers.get("Cache-Control", ""):
        yield "may be cached"
    if "html" in reply.headers.get("Content-Type", ""):
        if "script-src 'self';" not in reply.headers.get("Content-Security-Policy", "") + ";":
            yield "lacks the content security policy"
        if inline := INLINE_CODE.search(reply.text):
            yield f"holds inline code: {inline[0]}"


def routes(resolver=None, prefix=""):
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from routes(entry, f"{entry.namespace}:" if entry.namespace else prefix)
        else:
            yield f"{prefix}{entry.name}", entry.callback


def test_every_route_and_api_method_has_an_entry():
    listed = {(call.route, call.method) for call in table.calls(mock.Mock())}
    names = [name for name, _ in routes()]
    assert sorted(names) == sorted({name for name, _ in listed})
    actions = {(name, method.upper()) for name, view in routes() for method in getattr(view, "actions", ())}
    assert {action for action in actions if action[1] != "HEAD"} <= listed


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.postgres] if "namespace" in n else []) for n in VISITORS]
)
def test_each_route_answers_as_the_table_says_and_leaks_nothing(calls, name):
    visitor = VISITORS[name]
    browser, script = clients_for(visitor)
    found, seen = [], ""
    for call in calls:
        if call.takes_token or not visitor.read_only_token:
            reply = send(script if call.takes_token else browser, call)
            found += [f"{call.method} {call.route} {fault}" for fault in faults(visitor, call, reply)]
            seen += reply.text if not call.args and not call.data else ""
    assert not found, "\n".join(found)
    # The marks do show to those who may see them, so their absence above means something.
    assert {mark for mark in MARKS.values() if mark in seen} == {
        mark for scope, mark in MARKS.items() if visitor.holds(VIEWER, scope)
    }


def test_no_write_goes_through_without_its_csrf_token(calls):
    browser, _ = clients_for(VISITORS["admin"], enforce_csrf_checks=True, headers={"HX-Request": "true"})
    for call in calls:
        if call.method != "GET" and not call.takes_token:
            reply = send(browser, call)
            assert (reply.status, reply.wrote) == (403, set()), call


def test_a_session_opens_no_api_route_and_a_token_no_page(calls):
    browser, script = clients_for(VISITORS["admin"])
    for call in calls:
        if not call.public and call.route != "api:schema":
            reply = send(browser if call.takes_token else script, call)
            assert (reply.status, reply.wrote) == (401 if call.takes_token else 302, set()), call


def test_a_page_takes_no_method_but_those_in_the_table(calls):
    browser, _ = clients_for(VISITORS["admin"])
    listed = {(call.route, call.method) for call in calls}
    for call in calls:
        other = "GET" if call.method == "POST" else "POST"
        if not call.takes_token and (call.route, other) not in listed:
            reply = send(browser, replace(call, method=other))
            assert reply.status == 405, call


@pytest.mark.postgres
def test_a_name_or_number_that_no_database_can_hold_is_not_found(calls):
    browser, _ = clients_for(VISITORS["admin"])
    for call in calls:
        if call.args and not call.takes_token and not call.public:
            odd = "a\0b" if isinstance(call.args[0], str) else 10**30
            assert send(browser, replace(call, args=(odd, *call.args[1:]))).status == 404, call
