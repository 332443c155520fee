"""Settings, from the environment. With none set, everything lives under FLEETKEEPER_HOME.

docs/configuration.md describes every variable that is read here.
"""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from fleet import broker_settings, oidc_settings
from fleet.api import settings as api
from fleet.home import embedded_database, private_home, stored_keys

env = environ.Env()


def _text(name: str, default: str = "") -> str:
    """Return a variable's value. An empty one counts as unset, which is how Compose and Helm pass those."""
    return str(env.ENVIRON.get(name, "")).strip() or default


def _words(name: str) -> list[str]:
    return _text(name).replace(",", " ").split()


def _number(name: str, default: int) -> int:
    value = _text(name, str(default))
    if not value.isdecimal():
        raise ImproperlyConfigured(f"{name} must be a whole number, not {value!r}.")
    return int(value)


HOME = private_home()
DEBUG = False
SECRET_KEY = _text("SECRET_KEY") or stored_keys(HOME / "secret-key")[0]
# The first key encrypts, and all of them decrypt. If none is given, keys are kept in a file in HOME.
CREDENTIAL_KEYS = _words("FLEETKEEPER_CREDENTIAL_KEYS")
if any(len(key) < 32 for key in CREDENTIAL_KEYS):
    raise ImproperlyConfigured(
        "Each of FLEETKEEPER_CREDENTIAL_KEYS needs 32 characters or more. `fleetkeeper key new` makes one."
    )

# Overrides the ID in the database, which marks this installation's notes on PVs.
INSTALLATION = _text("FLEETKEEPER_INSTALLATION")

# `fleetkeeper up` leaves its address in HOME, so that commands run beside it print links that work.
_last_url = (HOME / "url").read_text() if (HOME / "url").exists() else "http://127.0.0.1:8000"
PUBLIC_URL = _text("FLEETKEEPER_URL", _last_url).rstrip("/")
_url = urlsplit(PUBLIC_URL)
if _url.scheme not in ("http", "https") or not _url.hostname or _url.path:
    raise ImproperlyConfigured(
        f"FLEETKEEPER_URL must look like https://fleetkeeper.example.com, with no path, not {PUBLIC_URL!r}."
    )
ON_LOOPBACK = _url.hostname in ("localhost", "127.0.0.1", "::1")
ALLOWED_HOSTS = [_url.hostname, "localhost", "127.0.0.1", "[::1]", *_words("FLEETKEEPER_ALLOWED_HOSTS")]
# Browsers are sent from a loopback address to this name, so that our cookies reach no other local server.
BROWSER_HOST = _text("FLEETKEEPER_BROWSER_HOST") if ON_LOOPBACK and _url.scheme == "http" else ""
ALLOWED_HOSTS += [BROWSER_HOST] if BROWSER_HOST else []
CSRF_FAILURE_VIEW = "fleet.web.common.csrf.refuse"
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if _text("FLEETKEEPER_URL") else []

# An https address means production, behind a proxy that ends TLS.
_https = _url.scheme == "https"
TRUSTED_PROXIES = _number("FLEETKEEPER_TRUSTED_PROXIES", 1 if _https else 0)
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
SECURE_HSTS_SECONDS = 365 * 86400 if _https else 0
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
# Cookies ignore the port, so the default name would collide with any other Django site on loopback.
SESSION_COOKIE_NAME = "fleetkeeper_session"
SESSION_COOKIE_AGE = _number("FLEETKEEPER_SESSION_HOURS", 12) * 3600
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 1024**2
# An approval of 1,000 plans posts up to four fields for each.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 4100

CURRENCY = _text("FLEETKEEPER_CURRENCY", "$")

OIDC_ISSUER = _text("OIDC_ISSUER")
OIDC_NAME = _text("OIDC_NAME", "single sign-on")
OIDC_GROUPS_CLAIM = _text("OIDC_GROUPS_CLAIM", "groups")
OIDC_GROUP_ROLES = oidc_settings.group_roles(_text("OIDC_GROUP_ROLES", "{}"))
OIDC_LAPSE_HOURS = _number("OIDC_LAPSE_HOURS", 24)
if OIDC_ISSUER:
    oidc_settings.check_provider(OIDC_ISSUER, _text("OIDC_CLIENT_ID"), OIDC_GROUP_ROLES)
SOCIALACCOUNT_ADAPTER = "fleet.web.accounts.oidc.Adapter"
SOCIALACCOUNT_LOGIN_ON_GET = True
SOCIALACCOUNT_PROVIDERS = {
    "openid_connect": {
        "APPS": [
            {
                "provider_id": "sso",
                "name": OIDC_NAME,
                "client_id": _text("OIDC_CLIENT_ID"),
                "secret": _text("OIDC_CLIENT_SECRET"),
                "settings": {
                    "server_url": OIDC_ISSUER.rstrip("/"),
                    "oauth_pkce_enabled": True,
                    "scope": _words("OIDC_SCOPES") or ["openid", "profile", "email"],
                },
            }
        ]
    }
}

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "font-src": ["'self'"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

_database: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": str(embedded_database()),
}
if _text("DATABASE_URL"):
    try:
        _database = env.db_url_config(_text("DATABASE_URL"))
    except ValueError:
        # The library's own message may quote part of the password.
        _database = {}
if _database.get("ENGINE") == "django.db.backends.sqlite3":
    # A deferred transaction that reads and then writes fails at once when another has written meanwhile.
    # An immediate one waits for its turn.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=FAST",
    }
elif _database.get("ENGINE") == "django.db.backends.postgresql":
    # A firewall may drop an idle connection without telling either end. Without keepalives, its next query
    # would hang for a quarter of an hour.
    _keepalives = {"keepalives_idle": 20, "keepalives_interval": 10, "keepalives_count": 3}
    _database["OPTIONS"] = {"connect_timeout": 10, **_keepalives, **_database.get("OPTIONS", {})}
    # Server-side cursors do not survive a transaction pooler such as PgBouncer.
    _database.update(DISABLE_SERVER_SIDE_CURSORS=True)
    # A new connection costs PostgreSQL as much as several reads of a small cluster, and each thread has one.
    _database.update(CONN_MAX_AGE=600, CONN_HEALTH_CHECKS=True)
else:
    raise ImproperlyConfigured(
        "DATABASE_URL must look like postgres://USER:PASSWORD@HOST/NAME, with the password percent-encoded."
    )
DATABASES = {"default": _database}

CELERY_BROKER_URL = broker_settings.checked_url(
    _text("BROKER_URL", f"sqla+sqlite:///{HOME / 'broker.sqlite3'}")
)
# Split only at white space, since an Apprise URL may contain commas.
NOTIFY_URLS = _text("FLEETKEEPER_NOTIFY_URLS").split()
HISTORY_DAYS = _number("FLEETKEEPER_HISTORY_DAYS", 90)
CACHED_OBJECTS = _number("FLEETKEEPER_CACHED_OBJECTS", 100_000)

INSTALLED_APPS = [
    "fleet",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "fleet.monitoring.middleware.answer_early",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "fleet.web.accounts.browser_host.move_browsers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "fleet.web.common.middleware.DashboardMiddleware",
    "fleet.web.accounts.middleware.SignInRequiredMiddleware",
    "fleet.web.accounts.middleware.RequestLimitsMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
# A wheel carries templates/ and static/ inside the package. A checkout has them beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates").is_dir() else _package.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

AUTH_USER_MODEL = "fleet.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = "account_login"

REST_FRAMEWORK = api.REST_FRAMEWORK
SPECTACULAR_SETTINGS = api.SPECTACULAR_SETTINGS

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "fleet.urls"
WSGI_APPLICATION = "fleet.wsgi.application"
TIME_ZONE = "UTC"
USE_I18N = False

# Static files are served from the installed packages, so there is no collectstatic step.
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True

_level = _text("FLEETKEEPER_LOG_LEVEL", "INFO").upper()
if _level not in ("DEBUG", "INFO", "WARNING", "ERROR"):
    raise ImproperlyConfigured("FLEETKEEPER_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "fleet.logs.json_formatter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "json"},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Libraries stay at WARNING whatever is asked: below it, some of them log request headers and bodies.
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        # Each 404 or refusal is a warning to Django, and nothing that needs attention on a terminal.
        "django.request": {"level": "WARNING" if _level in ("DEBUG", "INFO") else "ERROR"},
        # Discard Apprise's log, which quotes any URL that it cannot parse, secret included. Its warnings must
        # still be generated, since only they give the status of a failed message.
        "apprise": {"level": "WARNING", "handlers": ["nowhere"], "propagate": False},
        "fleet": {"level": _level},
        "reconciler": {"level": _level},
    },
}
