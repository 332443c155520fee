"""Checks BROKER_URL, and makes a TLS connection check whom it reaches."""

from urllib.parse import parse_qsl, urlsplit

from django.core.exceptions import ImproperlyConfigured

# Kombu checks nothing where ssl_cert_reqs is missing, or is any other word.
_CERT_REQS = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")


def checked_url(url: str) -> str:
    """The defaults go into the URL, as its own ssl_ options would replace those given anywhere else."""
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
