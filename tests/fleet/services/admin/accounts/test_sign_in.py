from collections import Counter
from contextlib import suppress

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, PasswordThrottle, SignInLink, User
from fleet.services.admin.accounts import sign_in
from fleet.services.core.errors import Denied, Invalid
from tests.fleet.at_once import at_once

pytestmark = pytest.mark.postgres

PASSWORD = "correct horse battery"


@pytest.fixture
def vera(viewer):
    sign_in.set_password(viewer, PASSWORD)
    return viewer


def key_for(user):
    return sign_in.new_link(None, user).partition("key=")[2]


def guess(times, name="vera", address="192.0.2.1"):
    for _ in range(times):
        with suppress(Invalid, sign_in.Throttled):
            sign_in.check_password(name, "wrong", address)


@pytest.mark.django_db(transaction=True)
def test_a_link_works_once_even_when_opened_at_once(viewer):
    key = key_for(viewer)
    assert Counter(map(type, at_once([lambda: sign_in.use_link(key)] * 6))) == {User: 1, Denied: 5}


def test_a_link_ends_with_a_newer_one_or_with_time(viewer):
    older, newer = key_for(viewer), key_for(viewer)
    with pytest.raises(Denied):
        sign_in.use_link(older)
    assert newer not in str([*SignInLink.objects.values(), *AuditEntry.objects.values()])
    SignInLink.objects.update(expires_at=timezone.now())
    with pytest.raises(Denied):
        sign_in.use_link(newer)


def test_five_wrong_passwords_stop_even_the_right_one_until_the_window_ends(vera):
    guess(3)
    guess(2, name="VERA")
    with pytest.raises(sign_in.Throttled):
        sign_in.check_password("vera", PASSWORD, "192.0.2.1")
    PasswordThrottle.objects.update(started_at=timezone.now() - sign_in.THROTTLE_WINDOW)
    assert sign_in.check_password("Vera", PASSWORD, "192.0.2.1") == vera


def test_one_stranger_cannot_lock_the_owner_out(vera):
    guess(sign_in.TRIES_FOR_NAME + 1)
    assert sign_in.check_password("vera", PASSWORD, "192.0.2.2") == vera


def test_guesses_from_many_addresses_or_at_many_names_are_stopped(vera):
    for n in range(sign_in.TRIES_FOR_ADDRESS):
        guess(1, name=f"user-{n}", address="192.0.2.200")
    with pytest.raises(sign_in.Throttled):
        sign_in.check_password("vera", PASSWORD, "192.0.2.200")
    for n in range(sign_in.TRIES_FOR_NAME):
        guess(1, address=f"192.0.2.{n}")
    with pytest.raises(sign_in.Throttled):
        sign_in.check_password("vera", PASSWORD, "192.0.2.201")


def test_right_passwords_use_up_nothing(vera):
    for _ in range(sign_in.TRIES_FOR_ADDRESS + 1):
        assert sign_in.check_password("vera", PASSWORD, "192.0.2.1") == vera


@pytest.mark.django_db(transaction=True)
def test_guesses_at_once_on_separate_connections_share_one_allowance(vera):
    results = at_once([lambda: sign_in.check_password("vera", "wrong", "192.0.2.1")] * 12)
    assert Counter(map(type, results)) == {Invalid: 5, sign_in.Throttled: 7}


def test_a_password_typed_as_the_name_is_not_kept(vera):
    guess(1, name="hunter2-typed-here")
    assert AuditEntry.objects.first().summary == "Someone tried to sign in with an unknown name"
    assert "hunter2" not in str([*AuditEntry.objects.values(), *PasswordThrottle.objects.values()])
