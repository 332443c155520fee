from datetime import datetime

from django.http import HttpRequest
from django_htmx.middleware import HtmxDetails

from fleet.models import User


class Request(HttpRequest):
    """A request as the middleware hands it to a page: signed in, and aware of htmx."""

    user: User
    htmx: HtmxDetails
    # What a form of this page gives back as `shown_at`.
    began_at: datetime
