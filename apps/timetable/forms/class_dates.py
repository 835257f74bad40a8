"""One date of a class, as a person changes it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms

from apps.core.admin.actions import typed
from apps.core.admin.forms import EDITED_SINCE, DayField
from apps.core.admin.pickers import Picker
from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.timetable.class_words import Names
from apps.timetable.classes import Meeting
from apps.timetable.forms.activities import OpenedActivityForm, offer_resources
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.parsers import parse_period
from timetabler_bridge.states import Period


def asked_day(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text)
    return None


class DateForm(OpenedActivityForm):
    """About the date that its link names, or else the class's first. Its card says how that date stands."""

    day = forms.DateField(widget=forms.HiddenInput)

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        assert self.whole, "A date belongs to a class."
        dates, asked = self.whole.dates, self.data.get("day") or self.query.get("day")
        day = self.initial["day"] = asked_day(asked) if asked else next(iter(dates), None)
        self.dated = dated = dates.get(day) if day else None
        if not dated:
            self.lead = [f"{self.row} does not meet on that date. Go back, and choose one of its dates."]
            return
        names = Names(scope, [dated.usual, dated.held or dated.usual])
        usual = names.in_words(dated.usual)
        if dated.is_usual:
            self.lead = [f"{self.row} meets on {usual}."]
        else:
            now = f"changed to {names.in_words(dated.held)}" if dated.held else "cancelled"
            self.lead = [f"{self.row} would usually meet on {usual}.", f"This date is {now}."]

    def clean(self) -> dict[str, Any]:
        if not self.dated:
            assert self.whole
            stale = self.cleaned_data.get("seen") != self.whole.fingerprint
            self.add_error(None, EDITED_SINCE if stale else "Nothing was saved, since there is no such date.")
        return self.cleaned_data


class ChangeDateForm(DateForm):
    """It opens with what the date holds, and gives the `meeting` that was typed."""

    locations = Picker(label="Rooms", required=False)
    staff = Picker(required=False)

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        self.held = (self.dated.held or self.dated.usual) if self.dated else Meeting([], [], [])
        self.initial.update(locations=self.held.locations, staff=self.held.staff)
        offer_resources(self, scope)
        self.order_fields(
            [name for suffix, period in self._times() for name in self._add(scope, suffix, period)]
        )

    def clean(self) -> dict[str, Any]:
        values = super().clean()
        if self.scope and not self.errors.keys() - {"reason"}:
            try:
                periods = [self._period(self.scope, suffix, period) for suffix, period in self._times()]
                values["meeting"] = Meeting(periods, values["locations"], values["staff"])
            except Invalid as error:
                self.add_error(error.field, error.message)
        return values

    def _times(self) -> Iterator[tuple[str, Period]]:
        for number, period in enumerate(self.held.occurrences, 1):
            yield f"_{number}" if number > 1 else "", period

    def _add(self, scope: Scope, suffix: str, period: Period) -> list[str]:
        start, end = (each.astimezone(scope.zone) for each in (period.start, period.end))
        which = f" of meeting {suffix[1:] or 1}" if len(self.held.occurrences) > 1 else ""
        fields: dict[str, tuple[forms.Field, object]] = {
            "on": (DayField(f"Day{which}", required=True), start.date()),
            "start": (forms.TimeField(label=f"Start{which}", widget=typed("time")), _clock(start)),
            "end": (forms.TimeField(label=f"End{which}", widget=typed("time")), _clock(end)),
        }
        if end.date() != _last_day(start.date(), end.time()):
            fields["until"] = DayField(f"Last day{which}", required=True), end.date()
        for name, (field, value) in fields.items():
            self.fields[name + suffix], self.initial[name + suffix] = field, value
        return [name + suffix for name in fields]

    def _period(self, scope: Scope, suffix: str, held: Period) -> Period:
        """Times that are left alone stay exactly as they are stored, which an input may be unable to show."""
        names = [name + suffix for name in ("on", "start", "end", "until")]
        day, start, end = (self.cleaned_data[name] for name in names[:3])
        until = self.cleaned_data.get(names[3])
        if not set(names) & set(self.changed_data):
            return held
        try:
            period = parse_period(f"{day}T{start}", f"{until or _last_day(day, end)}T{end}", scope.zone)
        except Invalid as error:
            raise Invalid(error.field + suffix, error.message) from None
        for name, clock, instant in ((names[1], start, period.start), (names[2], end, period.end)):
            if (local := instant.astimezone(scope.zone)).time() != clock:
                raise Invalid(name, f"The clocks skip that time on {day_in_words(local.date())}")
        return period


def _clock(local: datetime) -> time:
    return time(local.hour, local.minute)


def _last_day(day: date, end: time) -> date:
    """An end at midnight is the midnight after the day."""
    return day + timedelta(days=end == time())
