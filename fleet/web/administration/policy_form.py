"""A cluster's policy as a form. Policy itself has the last word on what is valid."""

from typing import Any, get_type_hints

import msgspec
from django import forms

from reconciler.model.policy import Policy
from reconciler.model.quantity import typed_size
from reconciler.model.validation import explain

# Each field's label and help, by section.
SECTIONS = {
    "Reads and waits": {
        "interval_seconds": ("Seconds between reads", ""),
        "min_age_seconds": (
            "Minimum age, in seconds",
            "Younger PVCs, PVs and PodGroups are left alone.",
        ),
        "stuck_after_seconds": ("Stuck after, in seconds", "Counted from the deletion's deadline."),
        "confirm_seconds": ("Confirmation, in seconds", "How long a leftover must be seen before approval."),
        "quarantine_seconds": ("Quarantine, in seconds", "After this, a purge is proposed."),
    },
    "Approvals": {
        "second_person": ("Require a second person", "Whoever proposes a plan cannot approve it."),
        "plan_expiry_seconds": ("Plans expire after, in seconds", ""),
        "max_objects_per_hour": ("Most objects an hour", "Approvals beyond this are refused."),
        "max_bytes_per_hour": ("Most storage an hour", "In bytes, or as 500Gi."),
        "breaker_claims": ("Breaker: PVCs", "It trips when more than this seem orphaned in an hour."),
        "breaker_nodes": ("Breaker: nodes", "Or when more than this seem gone."),
        "breaker_percent": ("Breaker: percent", "In both cases, only if that is over this share."),
        "maintenance_windows": (
            "Maintenance windows",
            "When standing and dated approvals act. One a line, as Mon-Fri 22:00-06:00 Europe/Berlin.",
        ),
    },
    "Scope and cost": {
        "excluded_namespaces": (
            "Excluded namespaces",
            "They get no findings and no plans. One a line, or preview-*.",
        ),
        "owner_labels": ("Owner labels", "The labels or annotations that name a team. One a line."),
        "local_drivers": ("More node-local CSI drivers", "One a line."),
        "custom_kinds": ("More kinds that name PVCs", "As plural.group, one a line."),
        "storage_prices": ("Prices for a GiB a month", "By storage class, as gp3=0.08, one a line."),
    },
}


class WordsField(forms.Field):
    widget = forms.Textarea({"rows": 3, "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def to_python(self, value: Any) -> Any:
        return (value or "").replace(",", " ").split()


class LinesField(WordsField):
    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]


class PricesField(WordsField):
    def prepare_value(self, value: Any) -> Any:
        return (
            "\n".join(f"{name}={price}" for name, price in value.items())
            if isinstance(value, dict)
            else value
        )

    def to_python(self, value: Any) -> Any:
        # Commas do not part the entries here, or `gp3=0,08` could be read as a price of 0.
        pairs = [line.partition("=") for line in (value or "").splitlines() if line.strip()]
        try:
            return {name.strip(): float(price) for name, _, price in pairs}
        except ValueError:
            raise forms.ValidationError("Write one a line as gp3=0.08, with a dot for decimals.") from None


class BytesField(forms.Field):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, int) and value:
            for power, unit in ((4, "Ti"), (3, "Gi"), (2, "Mi")):
                if value % 1024**power == 0:
                    return f"{value // 1024**power}{unit}"
        return value

    def to_python(self, value: Any) -> int | None:
        if not value:
            return None
        if (size := typed_size(value)) is None:
            raise forms.ValidationError(
                "Write a size such as 500Mi, 500Gi or 20Ti. A small m means thousandths."
            )
        return size


class PolicyForm(forms.Form):
    def __init__(self, policy: Policy, data: Any = None) -> None:
        super().__init__(data, initial=msgspec.structs.asdict(policy))
        for section in SECTIONS.values():
            for name, (label, explanation) in section.items():
                self.fields[name] = _field(name, label=label, help_text=explanation)

    def sections(self) -> dict[str, list[forms.BoundField]]:
        return {title: [self[name] for name in section] for title, section in SECTIONS.items()}

    def changes(self) -> dict[str, Any]:
        """Only what was edited in the page, so that an old tab does not undo another admin's change."""
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def clean(self) -> None:
        for name, value in list(self.cleaned_data.items()):
            try:
                msgspec.convert({} if value is None else {name: value}, Policy)
            except msgspec.ValidationError as error:
                self.add_error(name, explain(error, {name: value}).reason)


def _field(name: str, **options: Any) -> forms.Field:
    default = getattr(Policy(), name)
    options |= {"required": False, "show_hidden_initial": True}
    field: forms.Field
    if name == "maintenance_windows":
        return LinesField(**options)
    if name == "max_bytes_per_hour":
        field = BytesField(**options)
    elif type(default) is int:
        limits = get_type_hints(Policy, include_extras=True)[name].__metadata__[0]
        field = forms.IntegerField(min_value=limits.ge, max_value=limits.le, **options)
    else:
        kinds: dict[type, type[forms.Field]] = {
            bool: forms.BooleanField,
            tuple: WordsField,
            dict: PricesField,
        }
        return kinds[type(default)](**options)
    field.widget.attrs["placeholder"] = field.prepare_value(default)
    return field
