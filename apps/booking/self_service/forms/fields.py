"""The site's fields: the browser's own inputs, and a time given as a date with two times of day."""

from datetime import date, time, timedelta
from typing import Any

from django import forms

MIDNIGHT = time()


class ClockInput(forms.TextInput):
    """It shows the time of day of a value such as `2027-02-01T09:00`."""

    input_type = "time"

    def format_value(self, value: Any) -> str | None:
        return str(value).rpartition("T")[2] if value else None


def clock_field(label: str) -> forms.TimeField:
    return forms.TimeField(label=label, widget=ClockInput)


def day_of_end(day: date, start: time, end: time, advice: str = "") -> date:
    """An end at 00:00 is the midnight after. Any other end that is not after the start may be a slip."""
    if end == MIDNIGHT:
        return day + timedelta(1)
    if end <= start:
        raise forms.ValidationError(f"The end must be after the start. {advice}".strip())
    return day


def use_plain_widgets(form: forms.Form) -> None:
    """Take the console's style off the fields that the site shares with it."""
    for field in form.fields.values():
        widget = field.widget
        attrs = {name: value for name, value in widget.attrs.items() if name not in ("class", "data-half")}
        if isinstance(widget, forms.CheckboxSelectMultiple):
            field.widget = forms.CheckboxSelectMultiple(attrs, widget.choices)
        elif isinstance(widget, forms.Select):
            field.widget = forms.Select(attrs, widget.choices)
        elif "class" in widget.attrs:
            field.widget = forms.TextInput(attrs | {"type": widget.input_type})
