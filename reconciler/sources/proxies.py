"""Chooses the proxy for a server from the environment, by kubectl's rules.

Python's rules differ: they need a scheme, obey ALL_PROXY, prefer lower-case variables, and do not understand
`*.corp`.
"""

import ipaddress
import os
from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}


def proxy_for(server: str) -> str:
    """Return the proxy's URL, or "" for a direct connection. The caller must exempt loopback itself."""
    url = urlsplit(server)
    proxy = _variable(f"{url.scheme}_proxy")
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    entries = (entry.strip() for entry in _variable("no_proxy").lower().split(","))
    if not proxy or any(_covers(entry, host, port) for entry in entries if entry):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    # An IPv6 address has a port only after its brackets.
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", str(port)):
            return False
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*") if entry.startswith("*.") else entry
        return entry in ("*", host) or host.endswith(domain if domain.startswith(".") else f".{domain}")
    try:
        return entry == "*" or address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
