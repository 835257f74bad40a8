"""Making a booking, and changing or cancelling all its coming dates or those from one on."""

import secrets
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from django import forms
from django.template.defaultfilters import pluralize
from msgspec.structs import replace
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminSelectWidget

from apps.booking.bodies import MAX_MARGIN_MINUTES, BookingBody, BookingPatch
from apps.booking.forms.base import TIMES, SlotForm, VersionForm, day_from, half
from apps.booking.forms.preview_words import Preview, from_day
from apps.booking.forms.repeat_fields import DETAILS, RepeatFields
from apps.booking.forms.series_edits import coming_days, timing_patch
from apps.booking.planning.previews import Fate, preview_booking
from apps.booking.series.repeat_words import rule_in_words
from apps.booking.series.repeats import Recurrence
from apps.booking.slots import Margins
from apps.core.admin.actions import typed
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.parsers import parse_instant, parse_value
from timetabler_bridge.wire import digest

MINUTES = ("setup_minutes", "clear_minutes")
Body = BookingBody | BookingPatch


def _minutes(label: str, help_text: str = "") -> forms.Field:
    limits: dict[str, Any] = {"min_value": 0, "max_value": MAX_MARGIN_MINUTES}
    return forms.IntegerField(
        label=label, required=False, widget=half("number"), help_text=help_text, **limits
    )


class ComingDatesForm(VersionForm):
    """It applies to the dates that have not begun, and of those to the ones from its link's `from` on."""

    since: date | None = None  # None if that is every date.

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        series, asked = self.aggregate.series, day_from(self.query.get("from"))
        self.holding = self.aggregate.expected()
        self.all_days = sorted(series.periods.keys() | self.holding.keys())
        self.first = self.all_days[0]
        if not series.rrule:
            return
        self.reach, self.day = ("from", asked) if asked else ("all", day_from(self.query.get("day")))
        coming = [day for day in coming_days(self.aggregate, self.now) if day >= (asked or date.min)]
        self.unready = not coming
        for day, slot in self.holding.items():
            event = series.event(day, slot)
            if (asked or date.min) <= day < min(coming, default=date.max) and event.start > self.now:
                when = period_in_words(event.start, event.end, scope.zone)
                self.notes.append(f"{when} was postponed from a past date, so {self.verb} it by itself.")
        if not coming:
            self.notes.append(f"It has no date left to {self.verb}. Dates that have begun stay as they were.")
            return
        self.first = self.initial["first"] = coming[0]
        self.fields["first"] = forms.DateField(widget=forms.HiddenInput, required=False)
        if earlier := self.all_days.index(self.first):
            self.since = self.first
            stay = (
                f"The {earlier} earlier dates stay as they are"
                if earlier > 1
                else "The earlier date stays as it is"
            )
            self.notes.append(f"This applies from {day_in_words(self.first)} on. {stay}.")

    def compose(self, scope: Scope) -> None:
        if self.unready or self.cleaned_data.get("first") not in (None, self.first):
            raise NotAllowedNow("A date has begun since this form was opened. Open the form again.")
        # A date can be moved ahead of earlier ones, and so have begun though they have not.
        for day, slot in self.holding.items():
            if day >= self.first:
                self.doubt_if_begun(scope, self.aggregate.series.event(day, slot))


class CancelForm(ComingDatesForm):
    verb, actions = "cancel", ("cancel_date", "cancel")

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if self.row.rrule and not self.unready:
            count = sum(day >= self.first for day in self.holding)
            self.notes.append(f"It frees {count or 'no'} date{pluralize(count)}.")

    def compose(self, scope: Scope) -> None:
        super().compose(scope)
        self.cleaned_data["since"] = self.since
        self.require_agreement()


class SeriesForm(SlotForm, RepeatFields):
    """A request that adds or drops dates, or meets a clash, is previewed before it is sent."""

    organiser = forms.CharField(required=False, max_length=200, widget=half("text"))
    email = forms.EmailField(label="Organiser's e-mail address", required=False, widget=half("email"))
    setup_minutes = _minutes("Set-up minutes", "Held before each start.")
    clear_minutes = _minutes("Clear-down minutes", "Held after each end.")
    field_order = [
        "title",
        "resources",
        *TIMES,
        "repeat",
        "days",
        "interval",
        "ends",
        "until",
        "count",
        "rrule",
    ]

    can_preview = True
    preview: Preview | None = None

    def fill(self, scope: Scope) -> None:
        for name in ("repeat", *DETAILS):
            self.fields[name].widget = _in_console_style(self.fields[name].widget)
        super().fill(scope)
        self.fields["end"].help_text = "Of the first date, if it repeats."
        self.offer_repeats(scope, scope.day_of(self.now))

    def clean(self) -> dict[str, Any]:
        super().clean()
        if "preview" in self.data:
            self.errors.pop("reason", None)
            self.waits = True
        return self.cleaned_data

    def field_named_in(self, path: str) -> str | None:
        if path in ("rrule", "skip") and not self.cleaned_data.get("rrule"):
            return "repeat"
        return "email" if path == "organiser.email" else super().field_named_in(path)

    def read_recurrence(self, scope: Scope, after: date = date.min) -> Recurrence | None:
        """Give None while a field that the request needs has an error."""
        if self.errors.keys() & set(TIMES):
            return None
        start, now = self.typed_time(scope, "start"), self.now.astimezone(scope.zone)
        earliest = max(now.date() + timedelta(start.time() <= now.time()), after + timedelta(1))
        recurrence = self.clean_recurrence(start.date(), earliest, is_retimed=self.is_edited(*TIMES))
        return None if self.errors.keys() - {"reason"} else recurrence

    def times_of(self, scope: Scope, recurrence: Recurrence) -> dict[str, str]:
        return self.read_times(scope, recurrence.first - self.typed_time(scope, "start").date())

    def edited_particulars(self) -> dict[str, Any]:
        values = self.cleaned_data
        minutes = {name: values[name] or 0 for name in MINUTES if name in self.data}
        edits: dict[str, Any] = {name: n for name, n in minutes.items() if n != (self.initial.get(name) or 0)}
        typed = {"name": values.get("organiser"), "email": values.get("email")}
        stored = {"name": self.initial.get("organiser", ""), "email": self.initial.get("email", "")}
        if "organiser" in self.data and "organiser" in self.fields and typed != stored:
            edits["organiser"] = typed if any(typed.values()) else None
        return edits

    def review(
        self, scope: Scope, key: str, body: Body, recurrence: Recurrence, since: date = date.min
    ) -> Body:
        """Show the dates if they need to be seen, and give the request that leaves out those not free."""
        dates = from_day(preview_booking(scope=scope, key=key, body=body), since)
        margins = Margins(*(self.cleaned_data[name] or 0 for name in MINUTES))
        preview = Preview(
            scope, key, dates, titles=self.titles, margins=margins, holidays=recurrence.holidays
        )
        if not (
            preview.changes_the_days or preview.blocked or "preview" in self.data or "shown" in self.data
        ):
            self.require_agreement()
            return body
        self.preview, typed = preview, [self.cleaned_data[name] for name in TIMES]
        self.require_agreement(typed, [each.day for each in preview.holding])
        if not self.row:
            start, term = dates[0].slot.start, recurrence.repeat.term if recurrence.repeat else None
            self.repeat_in_words = rule_in_words(recurrence.rule, start, scope.zone, term)
        if not preview.blocked:
            return body
        if self.sees_occupancy:
            self.offer_rooms(preview)
        blocked = [each.day for each in preview.blocked]
        self.others = digest(blocked) if preview.free_count and not preview.overlaps_itself else ""
        self.waits |= not self.others or self.data.get("others") != self.others
        # Named in `skip`, a date would lose what it holds, and nobody could tell later what was in its way.
        return replace(body, on_clash="skip")

    def agree(
        self, scope: Scope, key: str, body: Body, recurrence: Recurrence, since: date = date.min
    ) -> None:
        """One date needs no preview, since its refusal says as much. An older release's form shows none."""
        is_series = "repeat" in self.data and bool(recurrence.rule or (self.row and self.row.rrule))
        self.require_agreement()
        if is_series or "preview" in self.data:
            body = self.review(scope, key, body, recurrence, since)
        self.cleaned_data["body"] = body


class CreateForm(SeriesForm):
    key = forms.SlugField(widget=forms.HiddenInput, max_length=40)
    verb = "book"

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        # The id is chosen now, so that a form sent twice makes one booking.
        self.initial.update(key=f"b-{secrets.token_hex(6)}", resources=[self.query.get("resource", "")])
        exact = {}
        for name in TIMES:
            with suppress(Invalid):  # The field then opens empty.
                exact[name] = parse_instant(self.query.get(name, ""), scope.zone, name)
        self.show_times(scope, exact)

    def compose(self, scope: Scope) -> None:
        if recurrence := self.read_recurrence(scope):
            values = {name: self.cleaned_data[name] for name in ("version", "title", "resources")}
            values |= self.times_of(scope, recurrence) | self.edited_particulars()
            values |= {"rrule": recurrence.rule or None, "skip": sorted(recurrence.holidays)}
            self.agree(scope, self.cleaned_data["key"], parse_value(values, BookingBody), recurrence)


class ChangeForm(ComingDatesForm, SeriesForm):
    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        series, organiser = self.aggregate.series, self.row.organiser
        day = next((day for day in sorted(series.periods) if day >= self.first), max(series.periods))
        own = None if series.rrule else self.holding.get(self.first)
        event, margins = series.event(day, own or series.slot(day)), series.margins_on(day)
        self.show_slot(scope, event)
        self.show_repeat(
            series.rrule, event.start, sum(each >= day for each in series.periods), series.skipped
        )
        self.initial.update({name: getattr(margins, name) or None for name in MINUTES})
        if organiser:
            self.initial.update(organiser=organiser.name, email=organiser.email)
        if series.rrule and day < scope.day_of(series.start):
            self.notes.append(
                f"It has had another time or repeat from {day_in_words(series.start.astimezone(scope.zone))} "
                "on. A new time or repeat here replaces both the earlier and the later one."
            )
        self.brings_back = not self.unready and max(self.holding, default=date.min) < self.first
        self.last_held = event.resources
        if self.brings_back:
            when = "from then on" if self.since else "now"
            what = "the dates again, but for any cancelled one by one" if series.rrule else "it again"
            self.notes.append(f"Nothing is booked {when}. This form books {what}.")
        self.can_preview = not self.unready

    def compose(self, scope: Scope) -> None:
        super().compose(scope)
        previous = max((day for day in self.all_days if day < self.first), default=date.min)
        if not ((old := self.stored) and (new := self.read_recurrence(scope, previous))):
            return
        times, is_retimed = self.times_of(scope, new), self.is_edited(*TIMES)
        timing = timing_patch(scope, self.aggregate.series, old, new, times, is_retimed=is_retimed)
        edits = self.edited_slot() | self.edited_particulars() | timing
        if self.brings_back:
            edits["bring_back"] = True
            if self.held != self.last_held:  # Something that it used has gone.
                edits["resources"] = self.cleaned_data["resources"]
        if not edits and "preview" not in self.data:
            self.cleaned_data["body"] = None
            return
        edits |= {"version": self.cleaned_data["version"]} | ({"from": self.since} if self.since else {})
        body = parse_value(edits, BookingPatch)
        if timing and (old.holidays or new.holidays):
            # A week's closed day does not move with the series, so the term's dates are worked out afresh.
            planned = preview_booking(scope=scope, key=self.row.key, body=body)
            carried = (each for each in planned if each.fate == Fate.SKIPPED)
            others = {each.day for each in carried if (each.was or each.day) not in old.holidays}
            body = replace(body, skip=sorted(others | new.holidays))
        self.agree(scope, self.row.key, body, new, self.since or date.min)


def _in_console_style(widget: Any) -> Any:
    attrs = widget.attrs | ({} if "data-for" not in widget.attrs else {"data-half": True})
    if isinstance(widget, forms.CheckboxSelectMultiple):
        styled = UnfoldAdminCheckboxSelectMultipleWidget()
        styled.attrs |= widget.attrs
    elif isinstance(widget, forms.Select):
        styled = UnfoldAdminSelectWidget(attrs)
    else:
        return typed(widget.input_type, **attrs)
    styled.choices = widget.choices
    return styled
