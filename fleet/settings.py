"""Settings, from the environment. With none set, everything lives under FLEETKEEPER_HOME."""

from pathlib import Path

import environ

env = environ.Env()

HOME = Path(env.str("FLEETKEEPER_HOME", "~/.local/share/fleetkeeper")).expanduser()
SECRET_KEY = env.str("SECRET_KEY", "")
PUBLIC_URL = env.str("FLEETKEEPER_URL", "http://127.0.0.1:8000")
DATABASES = {"default": env.db("DATABASE_URL", f"sqlite:///{HOME / 'fleetkeeper.sqlite3'}")}

INSTALLED_APPS = [
    "fleet",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
AUTH_USER_MODEL = "fleet.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "fleet.urls"
STATIC_URL = "static/"
TIME_ZONE = "UTC"
