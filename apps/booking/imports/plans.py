"""What an import would do with each row of a file. Working that out changes nothing."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from django.conf import settings

from apps.booking.imports.earlier import EarlierImports, may_be_one
from apps.booking.imports.reading import Entry, read_bookings
from apps.booking.imports.reports import Accepted, Refusal, Report
from apps.booking.imports.series import BookingDate, into_bookings
from apps.booking.imports.taken_time import Obstacle, TakenTime, Taker, code_of, sentence
from apps.booking.models import Resource
from apps.booking.occupancy.mirror_gaps import EMPTY, mirror_gap
from apps.booking.queries import unopened_resources
from apps.core.flags import read_flags
from apps.core.imports.drafts import Draft, Options
from apps.core.models import Mode, Scope, Side
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.references import LocalRef
from timetabler_bridge.resolver import normalised
from timetabler_bridge.words import MOST_NAMED, first_few, listed

PAST = "Rows with dates that are over, which are booked like the others (see --since)"
TOO_EARLY = "Rows with dates before the day of --since, which were left out"
REPEATS = "Rows with dates that repeat another row's, which were left out"
CHANGED_HERE = "Rows that were imported before and then cancelled, withdrawn or changed here, which stay so"
DROPPED = "Rows that have lost some dates since they were imported. An import cancels no date"
MEETS_CLASS = "Rows that wait although they clash with a class, which blocks cutover until one gives way"
REWORDED = "Rows that were imported before with another title or organiser. An import changes no booking"
EXTENDED = "Rows that were imported before in part, whose new dates became a booking of their own"
NO_MAIL = "No mail is sent for imported bookings. Their organisers get mail only about later changes"
SPLIT = "Rows that became several bookings, as no one series can have all their dates"


class NewBooking(NamedTuple):
    entry: Entry
    dates: list[BookingDate]
    waits: bool


@dataclass
class Plan:
    """`superseded` has the stored dates that were not placed, and that the new bookings try again."""

    scope: Scope
    bookings: list[NewBooking] = field(default_factory=list)
    superseded: list[int] = field(default_factory=list)
    unchanged: int = 0
    refused: list[Refusal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def report(self) -> Report:
        names = dict(Resource.objects.filter(scope=self.scope).values_list("key", "name"))

        def accepted(entry: Entry, dates: list[BookingDate], waits: bool) -> Accepted:
            where = listed(dict.fromkeys(names.get(key, key) for each in dates for key in each.resources))
            return Accepted(entry.row, dates[0].title, where, dates_in_words(self.scope, dates), waits)

        return Report(
            created=len(self.bookings),
            waiting=sum(each.waits for each in self.bookings),
            dates=sum(len(each.dates) for each in self.bookings),
            unchanged=self.unchanged,
            refused=sorted(self.refused, key=lambda each: int(re.findall(r"\d+", each.row)[0])),
            warnings=self.warnings,
            bookings=[accepted(*each) for each in self.bookings],
        )


def dates_in_words(scope: Scope, dates: Sequence[BookingDate]) -> str:
    first, last, more = min(dates), scope.day_of(max(dates).start), len(dates) - 1
    rest = f", and {more} more date{'s' * (more > 1)} up to {day_in_words(last)}" if more else ""
    return period_in_words(first.start, first.end, scope.zone) + rest


def plan_import(
    scope: Scope, content: bytes, options: Options, since: date | None = None, progress: Progress = unheard
) -> Plan:
    """Rows are judged in the file's order, so of two that clash the first is booked."""
    draft, entries, refused = read_bookings(scope, content, options, progress)
    draft.begin("Looking for clashes")
    planner = Planner(Plan(scope, refused=refused, warnings=draft.warnings), entries, since)
    for entry in entries:
        with draft.checking(entry.row):
            planner.judge(entry)
    planner.finish(draft)
    return planner.plan


class Planner:
    def __init__(self, plan: Plan, entries: Sequence[Entry], since: date | None) -> None:
        self.plan, self.scope, self.since, self.now = plan, plan.scope, since, plan.scope.now()
        self.flags = read_flags(self.scope, Side.BOOKING)
        dates = [each for entry in entries for each in entry.dates]
        self.earlier = EarlierImports(self.scope, entries)
        self.taken = TakenTime(self.scope, self.flags.mode, dates)
        self.taken.add_waiting()
        shared = {key for each in dates for key in each.resources if not LocalRef.matches(key)}
        is_open = self.flags.mode == Mode.ENFORCING and self.flags.reverse_delivery
        self.shut = set(unopened_resources(self.scope, shared)) if is_open else shared
        self.accepted: dict[Hashable, Entry] = {}
        self.blocked: list[tuple[Entry, dict[BookingDate, Obstacle], int]] = []
        self.meeting_classes: dict[str, Obstacle] = {}
        self.oddities: dict[str, dict[str, None]] = defaultdict(dict)

    def judge(self, entry: Entry) -> None:
        dates = [
            each for each in entry.dates if not self.since or self.scope.day_of(each.start) >= self.since
        ]
        self._note(entry, TOO_EARLY, len(dates) < len(entry.dates))
        known = {each: found for each in entry.dates if (found := self.earlier.brought_in(entry, each))}
        new, was_changed = (
            [each for each in dates if each not in known],
            any(b.was_changed for b in known.values()),
        )
        lacking = [each for each in self.earlier.no_longer_listed(entry) if each.start > self.now]
        self._note(entry, CHANGED_HERE, was_changed)
        self._note(entry, REWORDED, any(self.earlier.is_reworded(entry, each) for each in known))
        if not new:
            self.plan.unchanged += bool(known)
            self._note(entry, DROPPED, bool(known and lacking))
        elif was_changed:
            cause = "Its other dates were imported before, and then cancelled, withdrawn or changed here"
            self._refuse(entry, new, "changed_here", f"{cause}. Book these by hand if they are still wanted.")
        elif lacking:
            cause = (
                "It was imported before with another time or room, which still stands "
                f"({day_in_words(self.scope.day_of(lacking[0].start))}). An import changes no booking, so "
                "change that one here, or cancel it and import again."
            )
            self._refuse(entry, new, "changed_in_file", cause)
        else:
            self._book(entry, new, len(known))

    def finish(self, draft: Draft) -> None:
        shown = (list(blocked.values())[:MOST_NAMED] for _, blocked, _ in self.blocked)
        words = self.taken.in_words({each for obstacles in shown for each in obstacles})
        for entry, blocked, kept in self.blocked:
            obstacles = list(blocked.values())[:MOST_NAMED]
            cause = " ".join(dict.fromkeys(sentence(each, words[each]) for each in obstacles))
            if len(entry.dates) > 1:
                days = first_few([day_in_words(self.scope.day_of(each.start)) for each in blocked])
                rest = f"The other {'date is' if kept == 1 else f'{kept} dates are'} accepted."
                cause += f" Left out: {days}. {rest}" if kept else " None of its dates can be booked."
            self._refuse(entry, list(blocked), code_of(obstacles[0]), cause)
        met = self.taken.in_words(list(self.meeting_classes.values())[:MOST_NAMED])
        draft.warn((f"{row} with {met.get(each)}" for row, each in self.meeting_classes.items()), MEETS_CLASS)
        for message, rows in self.oddities.items():
            draft.warn(rows, message)
        if waiting := sum(each.waits for each in self.plan.bookings):
            is_paused = self.flags.mode == Mode.PAUSED or (
                self.flags.mode == Mode.ENFORCING and not self.flags.reverse_delivery
            )
            until = "the pause ends and their rooms are open" if is_paused else "cutover opens their rooms"
            draft.warnings.append(f"Bookings that wait, and hold nothing, until {until}: {waiting}")
        if settings.BRIDGE_MAIL_SERVER and any(each.entry.organiser for each in self.plan.bookings):
            draft.warnings.append(NO_MAIL)
        if (gap := mirror_gap(self.scope)) not in ("", EMPTY):
            draft.warnings.append(f"{gap} So it may lack rooms and classes that bear on this file")

    def _book(self, entry: Entry, dates: Sequence[BookingDate], known: int) -> None:
        free, blocked = [], {}
        for each in dates:
            content = each.start, each.end, each.resources, normalised(each.title)
            if (twin := self.accepted.get(content)) and _may_share_organiser(twin, entry):
                self._note(entry, REPEATS, True)
                continue
            obstacles = self.taken.in_the_way(each)
            # Before cutover it is for people to say whether the class or the booking gives way.
            may_wait = each.is_shared and self.flags.mode == Mode.MIRROR_ONLY
            firm = [one for one in obstacles if not (may_wait and isinstance(one, Taker) and one.is_class)]
            if firm:
                blocked[each] = firm[0]
                continue
            if obstacles:
                self.meeting_classes.setdefault(entry.row, obstacles[0])
            self._note(entry, PAST, each.end <= self.now)
            self.accepted[content] = entry
            self.plan.superseded += self.earlier.not_placed(entry, each)
            words = entry.row if each.title in entry.row else f"{entry.row} (“{each.title}”)"
            for key in each.resources:
                self.taken.add(Taker(each.start, each.end, key, words=f"{words} of this file"))
            free.append(each)
        groups = into_bookings(free, self.scope.zone)
        self._note(entry, SPLIT, len(groups) > 1)
        self._note(entry, EXTENDED, bool(known and groups))
        for group in groups:
            waits = any(key in self.shut for each in group for key in each.resources)
            self.plan.bookings.append(NewBooking(entry, group, waits))
        if blocked:
            self.blocked.append((entry, blocked, len(free) + known))

    def _refuse(self, entry: Entry, dates: Sequence[BookingDate], code: str, cause: str) -> None:
        days = [str(self.scope.day_of(each.start)) for each in dates]
        self.plan.refused.append(Refusal(entry.row, entry.title, code, cause, days))

    def _note(self, entry: Entry, oddity: str, is_true: bool) -> None:
        if is_true:
            self.oddities[oddity][entry.row] = None


def _may_share_organiser(one: Entry, other: Entry) -> bool:
    return not other.organiser or may_be_one(one.organiser, other.organiser.name, other.organiser.email)
