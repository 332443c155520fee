import pytest
from django.utils import timezone

from fleet.models import ApiToken, AuditEntry
from fleet.services.admin.accounts import tokens
from fleet.services.core.errors import Denied, Invalid

pytestmark = pytest.mark.postgres


def test_a_token_works_but_is_stored_nowhere(viewer):
    token, secret = tokens.create(viewer, viewer, "ci", read_only=True)
    found = tokens.authenticate(secret)
    assert (found, found.user, found.read_only) == (token, viewer, True)
    assert ApiToken.objects.get().last_used_at
    assert secret[7:] not in str([*ApiToken.objects.values(), *AuditEntry.objects.values()])


def test_nothing_but_the_secret_works(viewer):
    token, secret = tokens.create(viewer, viewer)
    for wrong in ("", secret[:-1], secret.upper(), token.digest, "\0", "\ud800"):
        assert tokens.authenticate(wrong) is None


def test_an_expired_token_is_refused(viewer):
    _, secret = tokens.create(viewer, viewer)
    ApiToken.objects.update(expires_at=timezone.now())
    assert tokens.authenticate(secret) is None


def test_only_its_owner_or_a_fleet_admin_revokes_a_token(viewer, cluster_admin, admin):
    for revoker in (viewer, admin):
        token, secret = tokens.create(viewer, viewer)
        with pytest.raises(Denied):
            tokens.revoke(cluster_admin, token)
        tokens.revoke(revoker, token)
        tokens.revoke(revoker, token)
        assert tokens.authenticate(secret) is None
    assert AuditEntry.objects.filter(action="token.revoked").count() == 2


def test_not_even_an_admin_makes_a_token_in_the_name_of_another(admin, approver):
    with pytest.raises(Denied):
        tokens.create(admin, approver)


@pytest.mark.parametrize("options", [{"days": 0}, {"days": 367}, {"name": " "}, {"name": "a\x1b[2J"}])
def test_bad_options_are_refused(viewer, options):
    with pytest.raises(Invalid):
        tokens.create(viewer, viewer, **options)
