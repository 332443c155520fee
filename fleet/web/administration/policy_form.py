"""A cluster's policy as a form. The Policy struct makes the final decision on what is valid."""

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
            "PVCs, PVs and PodGroups that are newer than this are not reported.",
        ),
        "stuck_after_seconds": (
            "Stuck after, in seconds",
            "How long past its deletionTimestamp an object may stay before it is reported as stuck.",
        ),
        "confirm_seconds": (
            "Confirmation, in seconds",
            "How long an object must be seen to be unused before its clean-up can be approved.",
        ),
        "quarantine_seconds": (
            "Quarantine, in seconds",
            "How long a PV stays in quarantine before Fleetkeeper proposes to purge it.",
        ),
    },
    "Approvals": {
        "second_person": ("Require a second person", "Whoever proposes a plan cannot approve it."),
        "plan_expiry_seconds": ("Plans expire after, in seconds", "How long a plan may wait for approval."),
        "max_objects_per_hour": (
            "Most objects an hour",
            "Approvals are refused if plans would remove more objects than this in an hour.",
        ),
        "max_bytes_per_hour": (
            "Most storage an hour",
            "The same limit for storage that plans quarantine or destroy. In bytes, or such as 500Gi.",
        ),
        "breaker_claims": (
            "Breaker: PVCs",
            "The breaker stops clean-ups when more PVCs than this become orphaned within an hour.",
        ),
        "breaker_nodes": (
            "Breaker: nodes",
            "The breaker also trips when more nodes than this go down or missing within an hour.",
        ),
        "breaker_percent": (
            "Breaker: percent",
            "The breaker trips only if those PVCs or nodes also exceed this percentage of their total.",
        ),
        "maintenance_windows": (
            "Maintenance windows",
            "Automatic and scheduled plans start only at these times. "
            "One per line, such as Mon-Fri 22:00-06:00 Europe/Berlin.",
        ),
    },
    "Namespaces, owners and storage": {
        "excluded_namespaces": (
            "Excluded namespaces",
            "These get no findings, plans or protection. One name or glob per line, such as preview-*.",
        ),
        "owner_labels": (
            "Owner labels",
            "The labels or annotations whose value names the team that owns an object. One per line.",
        ),
        "local_drivers": (
            "More node-local CSI drivers",
            "Drivers whose PVs live on one node, beyond those that are built in. One per line.",
        ),
        "custom_kinds": (
            "More kinds that name PVCs",
            "Custom resources to read before a PVC is called unused. One plural.group per line.",
        ),
        "storage_prices": ("Prices per GiB per month", "One storage class per line, such as gp3=0.08."),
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
            raise forms.ValidationError(
                "Write one price per line, such as gp3=0.08, with a dot for decimals."
            ) from None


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
        """Return only the fields that were edited, so that an old tab cannot undo another admin's change."""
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
