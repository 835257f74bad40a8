"""The fields in which a repeat is chosen in words. Any site's booking form can inherit them.

Each widget's `data-for` names the choices of `repeat` or `ends` under which it matters, so that a style
sheet can hide the others. What a field holds while it does not matter is ignored.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta

from django import forms

from apps.booking.series.recurrence import MAX_SERIES
from apps.booking.series.repeat_words import rule_in_words
from apps.booking.series.repeats import Frequency, Recurrence, Repeat, repeat_of, within_term
from apps.booking.series.terms import terms_of
from apps.core.errors import Invalid
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.parsers import check_year
from timetabler_bridge.states import WEEKDAYS

ONCE, KEPT, RULE = "once", "kept", "rule"
UNTIL, COUNT, TERM = "until", "count", "term:"
REPEATS = [
    (ONCE, "Once"),
    (Frequency.DAILY.value, "Daily"),
    (Frequency.WEEKLY.value, "Weekly"),
    (Frequency.MONTHLY.value, "Monthly, on the same date"),
    (Frequency.NTH_WEEKDAY.value, "Monthly, on the same weekday, such as the second Tuesday"),
    (Frequency.LAST_WEEKDAY.value, "Monthly, on the last such weekday"),
    (RULE, "By a calendar rule"),
]
DETAILS = ("days", "interval", "ends", "until", "count", "rrule")


class RepeatFields(forms.Form):
    repeat = forms.ChoiceField(required=False, choices=REPEATS)
    days = forms.MultipleChoiceField(
        label="On these days",
        required=False,
        choices=[(day, day.capitalize()) for day in WEEKDAYS],
        widget=forms.CheckboxSelectMultiple({"data-for": "weekly"}),
        help_text="With none ticked, it is the day on which it starts.",
    )
    interval = forms.IntegerField(
        label="Every how many weeks",
        required=False,
        min_value=1,
        max_value=9999,
        widget=forms.NumberInput({"data-for": "weekly", "placeholder": "1"}),
    )
    ends = forms.ChoiceField(label="For how long", required=False, widget=forms.Select({"data-for": "words"}))
    until = forms.DateField(
        label="Last day", required=False, widget=forms.DateInput({"type": "date", "data-for": "words until"})
    )
    count = forms.IntegerField(
        label="Number of times",
        required=False,
        min_value=1,
        max_value=MAX_SERIES,
        widget=forms.NumberInput({"data-for": "words count"}),
    )
    rrule = forms.CharField(
        label="Calendar rule",
        required=False,
        max_length=200,
        widget=forms.TextInput({"data-for": "rule"}),
        help_text="An iCalendar recurrence rule that ends, for a pattern that the other choices cannot give.",
    )

    stored: Recurrence | None = None  # What an existing booking has, from the form's first date on.

    def offer_repeats(self, scope: Scope, today: date) -> None:
        self.zone, self.terms = scope.zone, {TERM + term.id: term for term in terms_of(scope)}
        terms = [
            (value, f"The teaching weeks of {term.name}, to {day_in_words(term.last_day)}")
            for value, term in self.terms.items()
            if term.last_day >= today
        ]
        self.fields["ends"].choices = [(UNTIL, "Until a date"), (COUNT, "A number of times"), *terms]  # type: ignore[attr-defined]

    def show_repeat(self, rule: str, start: datetime, remaining: int, skipped: Collection[date]) -> None:
        """Open with a stored rule, at one of its dates. `remaining` counts its dates from that one on."""
        first = start.astimezone(self.zone).date()
        self.stored = Recurrence(rule, first)
        if not rule:
            return
        if not (repeat := repeat_of(rule, start, self.zone)):
            kept = (KEPT, f"As it is: {rule_in_words(rule, start, self.zone)}")
            self.fields["repeat"].choices = [kept, *REPEATS]  # type: ignore[attr-defined]
            self.initial["repeat"] = KEPT
            return
        offered = (self.terms[value] for value, _ in self.fields["ends"].choices if value in self.terms)  # type: ignore[attr-defined]
        repeat = within_term(replace(repeat, count=repeat.count and remaining), first, skipped, offered)
        self.stored = _recurrence(repeat, first)._replace(rule=rule, first=first)
        self.initial.update(
            repeat=repeat.frequency.value,
            days=list(repeat.days),
            interval=repeat.interval,
            ends=TERM + repeat.term.id if repeat.term else COUNT if repeat.count else UNTIL,
            until=repeat.until,
            count=repeat.count,
        )

    def clean_recurrence(self, first: date, earliest: date, *, is_retimed: bool = True) -> Recurrence | None:
        """Read the fields for a start on `first`, or give None after adding an error.

        A stored rule that the user has left alone comes back letter for letter. If only the weekdays are
        changed, the series moves within the week of its first date, though not to before `earliest`.
        """
        for name in set(DETAILS) - self._details_in_use():
            self.errors.pop(name, None)
        if self.errors.keys() & {"repeat", *DETAILS}:
            return None
        try:
            return self._read(first, earliest, is_retimed)
        except Invalid as error:
            self.add_error(error.field, error.message)
            return None

    def _read(self, first: date, earliest: date, is_retimed: bool) -> Recurrence:
        choice, rule = self.cleaned_data.get("repeat"), self.cleaned_data.get("rrule")
        if choice == RULE or (rule and not choice):
            if not rule:
                raise Invalid("rrule", "Give a rule.")
            return Recurrence(rule, first)
        if choice == KEPT or not choice:
            return (self.stored or Recurrence("", first))._replace(first=first)
        if choice == ONCE:
            return Recurrence("", first)
        repeat = self._repeat(Frequency(choice), first)
        stored, before = self.stored, self.stored and self.stored.repeat
        if stored and before:
            if is_retimed or repeat.days != before.days:
                repeat, first = _following(before, stored.first, repeat, first, earliest)
            if (repeat, first) == (before, stored.first):
                return stored
        recurrence = _recurrence(repeat, first)
        if repeat.term and recurrence.first not in repeat.term.teaching_days:
            raise Invalid("ends", f"{repeat.term.name} has no such teaching day after the start.")
        return recurrence

    def _details_in_use(self) -> set[str]:
        choice = self.cleaned_data.get("repeat")
        if choice not in set(Frequency):
            return set() if choice in (ONCE, KEPT) else {"rrule"}
        weekly = {"days", "interval"} if choice == Frequency.WEEKLY else set()
        return {"ends", self.cleaned_data.get("ends") or UNTIL, *weekly}

    def _repeat(self, frequency: Frequency, first: date) -> Repeat:
        values, repeat = self.cleaned_data, Repeat(frequency)
        if frequency == Frequency.WEEKLY:
            days = tuple(day for day in WEEKDAYS if day in (values["days"] or [WEEKDAYS[first.weekday()]]))
            repeat = Repeat(frequency, days, values["interval"] or 1)
        if term := self.terms.get(values["ends"]):
            return replace(repeat, term=term)
        if values["ends"] == COUNT:
            if not values["count"]:
                raise Invalid("count", "Say how many times.")
            return replace(repeat, count=values["count"])
        if not (until := values["until"]):
            raise Invalid("until", "Give the last day, or choose another way for it to end.")
        if until < first:
            raise Invalid("until", "Must not be before the start.")
        check_year(until, "until")
        return replace(repeat, until=until)


def _following(before: Repeat, was: date, repeat: Repeat, first: date, earliest: date) -> tuple[Repeat, date]:
    """The start and the ticked days both say the weekday. Make the one that was left follow the other."""
    if not before.frequency == repeat.frequency == Frequency.WEEKLY:
        return repeat, first
    if repeat.days == before.days == (WEEKDAYS[was.weekday()],):
        return replace(repeat, days=(WEEKDAYS[first.weekday()],)), first
    if first == was and WEEKDAYS[first.weekday()] not in repeat.days:
        week = (first + timedelta(WEEKDAYS.index(day) - first.weekday()) for day in repeat.days)
        return repeat, next((day for day in week if day >= earliest), first)
    return repeat, first


def _recurrence(repeat: Repeat, first: date) -> Recurrence:
    if not repeat.term:
        return Recurrence(repeat.rule(first), first, repeat)
    days = repeat.days_in_term(first)
    begins = next((day for day, teaching in days.items() if teaching), None)
    holidays = frozenset(day for day, teaching in days.items() if begins and day > begins and not teaching)
    return Recurrence(repeat.rule(first), begins or date.min, repeat, holidays)
