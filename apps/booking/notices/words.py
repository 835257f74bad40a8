"""A notice in its reader's words, for mail, the site and the console."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from apps.booking.history_words import ASK_AGAIN, REASONS
from apps.booking.models import BookingRequest
from apps.booking.notices.models import Asker, DateChange, Notice
from apps.booking.notices.outcomes import series_in
from apps.booking.slots import Slot
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.words import first_few, listed

Kind = Notice.Kind

CONTROLS = dict.fromkeys((*range(0x20), *range(0x7F, 0xA0)), " ")
WHO = {Asker.ORGANISER: "You", Asker.TIMETABLER: "The timetabling office"}
# For each kind, how its headline starts, and its summary.
WORDS: dict[str, tuple[str, str]] = {
    Kind.CONFIRMED: ("Confirmed", "Your booking is confirmed."),
    Kind.MOVED: ("Changed", "{who} changed your booking."),
    Kind.CANCELLED: ("Cancelled", "{who} cancelled {what}."),
    Kind.HANDED_OVER: ("Booked for you", "This booking is now in your name."),
    Kind.TAKEN_AWAY: ("No longer yours", "This booking is no longer in your name."),
    Kind.DISPLACED: ("Displaced by teaching", "Teaching needs its place, so {what} had to be cancelled."),
    Kind.ROOM_LOST: ("Room lost", "Your booking keeps its time, but has lost a room."),
    Kind.CLOSED: (
        "Affected by a closure",
        "Your booking still stands, but it now lies in a closure.",
    ),
    Kind.REJECTED: ("Not carried out", "Your request could not be carried out. {why}"),
    Kind.DECLINED: ("Declined", "Your request was declined, for this reason: “{why}”"),
    Kind.EXPIRED: ("Not approved in time", "Nobody decided on your request before its time came."),
    Kind.REQUESTED: ("Awaits your approval", "Somebody has asked for a room that needs your approval."),
}


class Words(NamedTuple):
    """Each is one line of plain text. `lines` has one for each date."""

    headline: str
    summary: str
    lines: list[str]


def words_of(notice: Notice) -> Words:
    start, summary = WORDS[notice.kind]
    dates, count = DateWords(notice), len(notice.changes)
    some = "one date of your booking" if count == 1 else f"{count} dates of your booking"
    summary = summary.format(
        who=WHO.get(Asker(notice.asker), "The booking office"),
        what="your booking" if notice.leaves_nothing else some,
        why=_why(notice),
    )
    if notice.asker == Asker.APPROVER and notice.kind not in Notice.UNMET:
        summary = f"Your request was approved. {_approved(notice)}"
    lines = (f"{dates.when(each.event)}. {dates.what(each)}." for each in dates.changes)
    return Words(one_line(f"{start}: “{notice.title}”"), one_line(summary), list(map(one_line, lines)))


def one_line(text: str) -> str:
    """Keep what a user typed from starting a header, or a line that seems to be ours."""
    return " ".join(text.translate(CONTROLS).split())


def _approved(notice: Notice) -> str:
    """Its organiser was not there to see which dates had been taken, or had begun, while it waited."""
    request = BookingRequest.objects.filter(booking=notice.booking, version=notice.version).first()
    series = series_in(request) if request else None
    done = "Your booking is confirmed." if notice.kind == Kind.CONFIRMED else "Your booking has been changed."
    if not (series and series.skipped):
        return done
    return f"{done} Left out: {first_few([day_in_words(day) for day in sorted(series.skipped)])}."


def _why(notice: Notice) -> str:
    """An approver's reason may name people, so the notice has no copy of it."""
    if notice.approval:
        return notice.approval.reason or "(erased)"
    return REASONS.get(notice.reason, f"The timetable turned it down. {ASK_AGAIN}")


class DateWords:
    """`names` are those that resources have now. The notice has the names that they had."""

    def __init__(self, notice: Notice, names: Mapping[str, str] | None = None) -> None:
        self.notice = notice
        self.names = {key: each.name for key, each in notice.described.items()} | dict(names or {})
        # A date that moves to another day leaves one and arrives at the other. People see one change.
        leaving = {each.identity for each in notice.changes if each.identity and not each.after}
        self._arrivals = {
            each.identity: each for each in notice.changes if each.after and each.identity in leaving
        }
        self.changes = [each for each in notice.changes if each is not self._arrivals.get(each.identity)]

    def when(self, event: Slot) -> str:
        return period_in_words(event.start, event.end, self.notice.scope.zone)

    def named(self, keys: Iterable[str]) -> str:
        return listed(self.names.get(key, key.partition(":")[2]) for key in keys) or "no room"

    def held(self, event: Slot) -> str:
        return f"{self.named(event.resources)}, {self.when(event)}"

    def what(self, change: DateChange) -> str:
        kind, zone = self.notice.kind, self.notice.scope.zone
        old, new = change.old_event, self._arrivals.get(change.identity, change).new_event
        if kind == Kind.CLOSED:
            closures = (
                each.in_words(zone) + (f" ({each.reason})" if each.reason else "") for each in change.closures
            )
            return ". ".join(closures)
        if kind in Notice.UNMET:
            asked = (
                f"Asked for {self.named(change.asked.resources)}" if change.asked else "Asked to cancel it"
            )
            return asked + (f". Still booked: {self.held(new)}" if new else "")
        if not old:
            return f"Booked: {self.named(change.slot.resources)}"
        if new and kind == Kind.MOVED:
            renamed = [f"Renamed from “{old.title}” to “{new.title}”"] if old.title != new.title else []
            if old.resources != new.resources:
                return ". ".join([f"Changed from {self.named(old.resources)} to {self.held(new)}", *renamed])
            if old.period != new.period:
                return ". ".join([f"Moved to {self.held(new)}", *renamed])
            if change.margins != change.new_margins:
                return ". ".join(["Its set-up or clear-down time has changed", *renamed])
            return renamed[0] if renamed else "Its time and place are as they were"
        lost = self.named(key for key in old.resources if not new or key not in new.resources)
        if kind == Kind.TAKEN_AWAY:
            return f"You had {lost}"
        if self.notice.asker != Asker.TIMETABLER:
            return f"Cancelled: {lost}"
        return f"Lost {lost}" + (f" to {change.taker or 'a class'}" if change.taken_by else "")
