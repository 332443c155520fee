import pytest
from django.contrib.auth import get_user

from fleet.services.admin.accounts import sign_in

OLD, NEW = "correct horse battery", "another long phrase"
CHANGE = {"new_password1": NEW, "new_password2": NEW}


@pytest.fixture
def vera(viewer):
    sign_in.set_password(viewer, OLD)
    return viewer


def test_a_change_needs_the_current_password_and_ends_other_sessions(vera, signed_in):
    here, elsewhere = signed_in(vera), signed_in(vera)
    assert here.post("/account/", CHANGE).status_code == 400
    assert "current password is wrong" in here.post("/account/", CHANGE | {"current": "wrong"}).text
    assert here.post("/account/", CHANGE | {"current": OLD}).status_code == 302
    assert get_user(here).check_password(NEW)
    assert not get_user(elsewhere).is_authenticated


def test_a_link_replaces_a_forgotten_password_once(vera, client):
    client.get(sign_in.new_link(None, vera))
    assert client.post("/account/", CHANGE).status_code == 302
    assert client.post("/account/", CHANGE).status_code == 400


@pytest.mark.parametrize("weak", ["short", "123456789012", "password1234"])
def test_a_weak_password_is_refused(viewer, signed_in, weak):
    assert (
        signed_in(viewer).post("/account/", {"new_password1": weak, "new_password2": weak}).status_code == 400
    )
