"""Fields that several pages share."""

from typing import Any

from django import forms

from fleet.services.core import names
from fleet.services.core.errors import Invalid


class ClusterNameField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(max_length=100, help_text="Letters, digits, dots and dashes, such as prod-eu-1.")


class LabelsField(forms.CharField):
    def __init__(
        self, help_text: str = "Such as env=prod, region=eu. Used to filter lists and route notifications."
    ) -> None:
        super().__init__(required=False, help_text=help_text)

    def clean(self, value: Any) -> dict[str, str]:
        try:
            return names.parse_labels([super().clean(value)])
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


class CredentialsForm(forms.Form):
    """Takes a kubeconfig. The form is always rendered empty, so the server never sends credentials back.

    htmx posts the form, so the pasted text stays in the browser after a refusal.
    """

    kubeconfig = forms.CharField(
        # Without spellcheck off, some browsers send the text to their maker.
        widget=forms.Textarea({"rows": 9, "spellcheck": "false", "autocomplete": "off"}),
        strip=False,
        help_text="Must contain its token or certificates inline. It is stored encrypted and never shown.",
    )
    context = forms.CharField(
        required=False, max_length=1000, help_text="Leave it empty to use the kubeconfig's current context."
    )
    untested = forms.BooleanField(label="Save even if the cluster does not answer", required=False)
