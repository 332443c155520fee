from django.http import HttpRequest
from django_htmx.middleware import HtmxDetails

from fleet.models import User


class Request(HttpRequest):
    """A request as the middleware hands it to a page: signed in, and aware of htmx."""

    user: User
    htmx: HtmxDetails
