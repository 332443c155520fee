"""The verdicts are those of Go's httpproxy package, which kubectl uses. Nothing here opens a connection."""

import os

import pytest

from reconciler.sources.transport import Endpoint, open_client

PROXY = "http://127.0.0.1:3128"


@pytest.fixture
def route(monkeypatch):
    def proxy_of(server, *, proxy_url="", **variables):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        pool = open_client(Endpoint(server, verify=False, proxy=proxy_url), "").pool_manager
        return pool.proxy and (pool.proxy.url, *pool.proxy_headers.values())

    return proxy_of


@pytest.mark.parametrize(
    ("variables", "through"),
    [
        ({"HTTPS_PROXY": "127.0.0.1:3128"}, (PROXY,)),
        ({"https_proxy": PROXY, "HTTPS_PROXY": ""}, (PROXY,)),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://127.0.0.1:1"}, (PROXY,)),
        (
            {"HTTPS_PROXY": "me:p%40ss@127.0.0.1:3128"},
            ("http://me:p%40ss@127.0.0.1:3128", "Basic bWU6cEBzcw=="),
        ),
        ({"HTTPS_PROXY": PROXY, "ALL_PROXY": "socks5://127.0.0.1:1"}, (PROXY,)),
        ({"ALL_PROXY": "socks5://127.0.0.1:1", "all_proxy": PROXY}, None),
        ({"HTTP_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "*.invalid"}, None),
    ],
)
def test_which_variable_counts(route, variables, through):
    assert route("https://api.invalid:6443", **variables) == through


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.eu.corp:6443", "*.corp", True),
        ("API.corp", "other, .Corp ,", True),
        ("api.corp", "corp", True),
        ("corp", "corp", True),
        ("corp", "*.corp", False),
        ("corp", ".corp", False),
        ("megacorp", "corp,*corp", False),
        ("api.corp", "*", True),
        ("api.corp", "api.corp:443", True),
        ("api.corp:6443", "api.corp:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7", "192.0.2.70,.2.7,2001:db8::/32,nonsense/8,:443", False),
        ("192.0.2.7", "*", True),
        ("[2001:db8::7]:6443", "2001:db8:0::7", True),
        ("[2001:db8::7]:6443", "[2001:db8::7]:6443", True),
        ("[2001:db8::7]:6443", "[2001:db8::7]:443", False),
        ("localhost:6443", "", True),
        ("127.0.0.1:6443", "", True),
    ],
)
def test_no_proxy(route, host, no_proxy, direct):
    assert route(f"https://{host}", HTTPS_PROXY=PROXY, NO_PROXY=no_proxy) == (None if direct else (PROXY,))


def test_the_kubeconfigs_own_proxy_goes_before_the_environment(route):
    assert route("https://api.corp", proxy_url=PROXY, HTTPS_PROXY="127.0.0.1:1", NO_PROXY="*") == (PROXY,)


def test_a_socks_proxy_resolves_the_name_as_it_does_for_kubectl():
    client = open_client(Endpoint("https://api.site.invalid", proxy="socks5://127.0.0.1:1"), "")
    assert client.pool_manager.connection_pool_kw["_socks_options"]["rdns"]
