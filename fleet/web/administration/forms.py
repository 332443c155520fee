"""Fields that several pages share."""

from typing import Any

from django import forms

from fleet.services.core import names
from fleet.services.core.errors import Invalid


class ClusterNameField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(max_length=100, help_text="Letters, digits, dots and dashes, such as prod-eu-1.")


class LabelsField(forms.CharField):
    def __init__(self, help_text: str = "For filters and routes, such as env=prod, region=eu.") -> None:
        super().__init__(required=False, help_text=help_text)

    def clean(self, value: Any) -> dict[str, str]:
        try:
            return names.parse_labels([super().clean(value)])
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


class CredentialsForm(forms.Form):
    """Only ever rendered empty. htmx posts it, so a refusal keeps what was pasted without sending it back."""

    kubeconfig = forms.CharField(
        # Without spellcheck off, some browsers send the text to their maker.
        widget=forms.Textarea({"rows": 9, "spellcheck": "false", "autocomplete": "off"}),
        strip=False,
        help_text="With its token or certificates inline. It is stored encrypted, and never shown again.",
    )
    context = forms.CharField(required=False, max_length=1000, help_text="Empty for the current one.")
    untested = forms.BooleanField(label="Save even if the cluster does not answer", required=False)
