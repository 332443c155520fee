import stat

import pytest

from fleet.models import Cluster
from fleet.services.admin import clusters
from fleet.services.core import connections, credentials
from fleet.services.core.errors import Refused
from reconciler.sources.errors import BadCredentials
from tests.fleet.kubeconfigs import TOKEN, kubeconfig

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]

OLD, NEW = "o" * 32, "n" * 32


@pytest.fixture(autouse=True)
def own_home(settings, tmp_path):
    settings.HOME = tmp_path


def stored(name="prod"):
    return Cluster.objects.get(name=name).encrypted_kubeconfig


def test_rotating_the_generated_key_retires_the_old_one():
    clusters.register_inline(None, "prod", kubeconfig())
    before = stored()
    assert credentials.rotate() == 1
    assert TOKEN not in stored()
    assert credentials.decrypt(stored()) == kubeconfig()
    assert stat.S_IMODE(credentials.key_file().stat().st_mode) == 0o600
    with pytest.raises(BadCredentials, match="key that this server lacks"):
        credentials.decrypt(before)


def test_rotating_keys_from_the_environment(settings):
    settings.CREDENTIAL_KEYS = [OLD]
    clusters.register_inline(None, "prod", kubeconfig())
    settings.CREDENTIAL_KEYS = [NEW, OLD]
    credentials.rotate()
    settings.CREDENTIAL_KEYS = [NEW]
    assert credentials.decrypt(stored()) == kubeconfig()
    assert not credentials.key_file().exists()


def test_a_rotation_that_fails_half_way_loses_nothing():
    for name in ("a", "b"):
        clusters.register_inline(None, name, kubeconfig())
    Cluster.objects.filter(name="b").update(encrypted_kubeconfig="v1:damaged")
    with pytest.raises(Refused, match="cluster b"):
        credentials.rotate()
    assert credentials.decrypt(stored("a")) == kubeconfig()


def test_credentials_encrypted_just_before_a_rotation_are_saved_under_the_new_key():
    """A page tests the connection between the two, which takes seconds."""
    existing = clusters.register_inline(None, "existing", kubeconfig())
    first, second = (
        connections.inline_credentials(kubeconfig("a")),
        connections.inline_credentials(kubeconfig("b")),
    )
    credentials.rotate()
    clusters.register(None, "prod", first)
    clusters.replace_credentials(None, existing, second)
    assert credentials.decrypt(stored()) == kubeconfig("a")
    assert credentials.decrypt(stored("existing")) == kubeconfig("b")


def test_the_secret_key_has_no_part_in_it(settings):
    encrypted = credentials.encrypt("text")
    settings.SECRET_KEY = "another"
    assert credentials.decrypt(encrypted) == "text"


def test_what_this_release_stored_stays_readable(settings):
    settings.CREDENTIAL_KEYS = [OLD]
    assert credentials.decrypt(FIRST_FORMAT) == "kept"


FIRST_FORMAT = (
    "v1:gAAAAABrNf1TQStit7jNRX_XsY9uy_9tkxwcMdMY4rFnJ13M8GHgzNF_XQWflsVGciv368TCB59vWY9HscyK4o2xxEVxHn2ZhQ=="
)
