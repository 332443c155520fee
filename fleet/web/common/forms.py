"""How every page takes a form and shows what is wrong with it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from fleet.services.core.errors import Invalid, Refused


def posted(request: HttpRequest) -> Any:
    """Return the POST data for a form, or None on other methods, which leaves the form unbound."""
    return request.POST if request.method == "POST" else None


class _Shown(forms.Form):
    shown_at = forms.DateTimeField(required=False)


def shown_at(request: HttpRequest) -> datetime | None:
    """Return when the form's page was rendered, so a view can refuse to undo or repeat a later change."""
    moment: datetime | None = checked(_Shown(request.POST))["shown_at"]
    return moment


def warn(request: HttpRequest, doubts: Iterable[str]) -> None:
    for doubt in doubts:
        messages.warning(request, doubt)


def confirmed(request: HttpRequest) -> bool:
    """Return whether the person has seen what their change stops, and has said to go ahead."""
    return request.POST.get("confirmed") == "yes"


def ask_first(request: HttpRequest, question: str, stops: list[str], back: str) -> HttpResponse:
    """Return a page that lists what a change would stop, with a form that sends it again as confirmed."""
    response = render(request, "stops.html", {"question": question, "stops": stops, "back": reverse(back)})
    response["HX-Retarget"], response["HX-Reswap"] = "#main .content", "innerHTML show:window:top"
    return response


def status_of(*shown: forms.BaseForm) -> int:
    return 400 if any(form.errors for form in shown) else 200


@contextmanager
def refusals_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """Show a service's refusal as an error on the form. A missing role still leads to the 403 page."""
    try:
        yield
    except (Invalid, Refused) as error:
        form.add_error(None, str(error))


def checked(form: forms.BaseForm) -> dict[str, Any]:
    """Return a form's cleaned data, or raise Invalid with its errors, which htmx shows inside the form."""
    if not form.is_valid():
        raise Invalid(*(f"{field.label}: {error}" for field in form for error in field.errors))
    return form.cleaned_data
