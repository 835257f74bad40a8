"""A term as a person types it, and what a change to it does to its classes."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import chain, islice
from typing import Any

from django import forms
from django.db.models import Q
from django.template.defaultfilters import pluralize
from msgspec.structs import replace
from unfold import widgets

from apps.core.admin.actions import typed
from apps.core.admin.catalogue.forms import EntityForm
from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.timetable.calendar import dates_of, scheduled
from apps.timetable.forms.days import break_weeks, order_of, read_runs, spelt, write_runs
from apps.timetable.storage import states_where
from apps.timetable.write.changed_dates import changed_dates_of, replaced_date
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import MAX_WEEKS, ActivityState, Key, TermState
from timetabler_bridge.terms import week_starts
from timetabler_bridge.wire import digest
from timetabler_bridge.words import first_few

MAX_TYPED = 30_000  # Characters. Every day of the longest term fits.
DATE_FIELDS = ("first_day", "breaks", "closed")


def _days_field(label: str, help_text: str) -> forms.CharField:
    widget = widgets.UnfoldAdminTextareaWidget({"rows": 3})
    return forms.CharField(
        label=label, required=False, max_length=MAX_TYPED, widget=widget, help_text=help_text
    )


def break_days(term: Any) -> list[date]:
    return [start + timedelta(days=n) for start in term.breaks for n in range(7)]


def last_day(term: TermState) -> date:
    return week_starts(term)[-1] + timedelta(days=6)


class TermForm(EntityForm):
    first_day = forms.CharField(
        max_length=100,
        widget=typed("text"),
        help_text="The day on which week 1 starts, such as 11 January 2027.",
    )
    weeks = forms.IntegerField(
        min_value=1,
        max_value=MAX_WEEKS,
        widget=typed("number"),
        help_text="Teaching weeks, without the breaks.",
    )
    breaks = _days_field(
        "Breaks",
        "Whole weeks that get no number, one break a line, such as 29 March to 9 April 2027. "
        "One date stands for its week.",
    )
    closed = _days_field(
        "Closed days", "Days on which weekly classes do not meet, one a line, such as 3 May 2027, or a run."
    )

    def fill(self, scope: Scope) -> None:
        super().fill(scope)
        if isinstance(term := self.state, TermState):
            days = ([term.first_day], break_days(term), term.closed)
            self.initial.update(dict(zip(DATE_FIELDS, map(write_runs, days), strict=True)))

    def typed_state(self) -> dict[str, Any]:
        order = order_of(self.cleaned_data[name] for name in DATE_FIELDS)
        firsts, breaks, closed = (read_runs(self.cleaned_data[name], order, name) for name in DATE_FIELDS)
        days = list(islice(chain.from_iterable(firsts), 2))
        if len(days) != 1:
            raise Invalid("first_day", "Give one day")
        first_day = days[0]
        return super().typed_state() | {
            "first_day": first_day,
            "breaks": sorted({start for run in breaks for start in break_weeks(run, first_day)}),
            "closed": sorted({day for run in closed for day in run}),
        }

    def check(self, state: TermState) -> None:
        last = last_day(state)
        effects = self.cleaned_data["effects"] = [f"It runs from {spelt(state.first_day)} to {spelt(last)}."]
        if outside := [day for day in (*state.breaks, *state.closed) if not state.first_day <= day <= last]:
            self.cleaned_data["doubts"] = [f"{spelt(min(outside))} is outside the term, so it has no effect."]
        if not self.row:
            return
        weekly = states_where(self.row.scope, "activity", Q(term=self.row.key, pattern__isnull=False))
        if told := " ".join(
            filter(None, [self._effect_on_classes(state, weekly), self._changes_lost(state, weekly)])
        ):
            effects.append(told)
            self.ask_to_confirm({digest([state, told]): told}, "Tick this if it is what you mean.")

    def _changes_lost(self, term: TermState, weekly: Mapping[Key, ActivityState]) -> str:
        scope, lost = self.row.scope, []
        for id, changed in changed_dates_of(
            scope, [key.id for key, each in weekly.items() if each.skip]
        ).items():
            whole = scheduled(replace(weekly[Key("activity", id)], skip=[]), term, scope.zone)
            days = set(map(replaced_date, changed.values())) - dates_of(whole, scope.zone)
            lost += [(day, whole.name) for day in days]
        named = first_few([f"{name} of {day_in_words(day)}" for day, name in sorted(lost)])
        return named and f"Dates that were changed one by one are dropped, wherever they moved to: {named}."

    def _effect_on_classes(self, term: TermState, weekly: Mapping[Key, Any]) -> str:
        scope, names, lost, gained = self.row.scope, [], 0, 0
        for each in weekly.values():
            if (week := max(each.pattern.weeks, default=0)) > term.weeks:
                raise Invalid("weeks", f"{each.name} meets in week {week}. Change its weeks first")
            before, after = set(each.occurrences), set(scheduled(each, term, scope.zone).occurrences)
            if before != after:
                names.append(each.name)
                lost, gained = lost + len(before - after), gained + len(after - before)
        if not names:
            return ""
        return (
            f"This changes {len(names)} weekly class{pluralize(names, 'es')} ({first_few(sorted(names))}): "
            f"{lost} meeting{pluralize(lost)} dropped, and {gained} added."
        )
