"""Validates BROKER_URL, and makes a TLS connection verify the server's certificate by default."""

from urllib.parse import parse_qsl, urlsplit

from django.core.exceptions import ImproperlyConfigured

# Kombu does not verify the certificate if ssl_cert_reqs is missing, or is not one of these words.
_CERT_REQS = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")


def checked_url(url: str) -> str:
    """Return the URL with TLS verification options added, or raise if it is invalid.

    The options must go into the URL, because any ssl_ option there replaces those that are set elsewhere.
    """
    if not url.startswith(("redis://", "rediss://", "redis+socket://", "sqla+sqlite://")):
        raise ImproperlyConfigured("BROKER_URL must begin with redis:// or rediss://, for Valkey too.")
    if not url.startswith("rediss://"):
        return url
    parts = urlsplit(url)
    given = dict(parse_qsl(parts.query))
    if given.get("ssl_cert_reqs", "required") not in _CERT_REQS:
        raise ImproperlyConfigured("In BROKER_URL, ssl_cert_reqs must be required or none.")
    defaults = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    added = [f"{name}={value}" for name, value in defaults.items() if name not in given]
    return parts._replace(query="&".join(filter(None, (parts.query, *added)))).geturl()
