"""Writing notices, and a message for each of their receivers, in the transaction that makes them true."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from apps.booking.aggregate import BookingAggregate
from apps.booking.calendars.revisions import revision_number
from apps.booking.models import Booking, Organiser, Resource, Status
from apps.booking.notices.models import Asker, DateChange, Described, Message, Notice
from apps.booking.owner_titles import owner_titles
from apps.core.db.sql import require_transaction, run_prepared
from apps.core.models import Scope

Kind = Notice.Kind

LIVE_WEBHOOKS = "SELECT id FROM booking_webhook WHERE scope_id = %s AND revoked_at IS NULL"
BATCH_ROWS = 500
EDITS = (Kind.MOVED, Kind.CANCELLED)
LOSSES = (Kind.DISPLACED, Kind.ROOM_LOST)


class NewNotices:
    """Gathers notices, in order. One that nobody would read is not written."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._notices: list[tuple[Notice, Collection[int]]] = []

    def is_followed(self, booking: Booking) -> bool:
        """Whether anybody would read a notice of it. For most, this is all that notices cost a booking."""
        return bool(booking.organiser_id or self._webhooks)

    def add(
        self,
        aggregate: BookingAggregate,
        version: int,
        kind: str,
        asker: str,
        dates: Iterable[DateChange],
        *,
        for_organiser: bool = True,
        reason: str = "",
        earlier_organiser: Organiser | None = None,
    ) -> None:
        """Call it once the aggregate has taken the change."""
        booking = aggregate.booking
        notice = Notice(booking=booking, version=version, kind=kind, asker=asker, reason=reason)
        notice.earlier_organiser = earlier_organiser
        notice.sequence = revision_number(booking.version, self.unanswered(aggregate))
        notice.leaves_nothing = all(
            each.status != Status.CONFIRMED for each in aggregate.occurrences.values()
        )
        # The office may know whom to tell of Timetabler's edit, though the booking does not say.
        is_timetablers = asker == Asker.TIMETABLER and kind in (*EDITS, *LOSSES)
        has_reader = earlier_organiser or booking.organiser_id or is_timetablers
        notice.for_organiser = bool(for_organiser and has_reader and asker != Asker.IMPORT)
        self.add_notice(notice, dates)

    def unanswered(self, aggregate: BookingAggregate) -> int:
        return len(aggregate.open)

    def add_notice(
        self, notice: Notice, dates: Iterable[DateChange], approvers: Collection[int] = ()
    ) -> None:
        notice.scope, notice.changes = self.scope, sorted(dates, key=lambda each: each.day)
        if notice.for_organiser or approvers or self._webhooks_for(notice):
            self._notices.append((notice, approvers))

    def save(self, deleted: Sequence[Resource] = ()) -> None:
        """`deleted` are resources that have just gone, and whose names would be lost."""
        require_transaction()
        if not (notices := [notice for notice, _ in self._notices]):
            return
        changes = [change for notice in notices for change in notice.changes]
        if owners := {each.taken_by for each in changes if each.taken_by}:
            takers = owner_titles(self.scope, owners)
            for change in changes:
                if (taker := takers.get(change.taken_by)) and taker.mirror:
                    change.taker = taker.title
        stored = Resource.objects.filter(scope=self.scope, key__in=_resources_in(changes)).defer("closures")
        known = {
            row.key: msgspec.convert(row, Described, from_attributes=True) for row in (*deleted, *stored)
        }
        for notice in notices:
            named = known.keys() & _resources_in(notice.changes)
            notice.dates = msgspec.to_builtins(notice.changes)
            notice.resources = msgspec.to_builtins({key: known[key] for key in named})
            notice.is_bad_news = _is_bad_news(notice)
        Notice.objects.bulk_create(notices, BATCH_ROWS)
        Message.objects.bulk_create(self._messages(), BATCH_ROWS)

    def _messages(self) -> Iterator[Message]:
        def message(notice: Notice, webhook: int | None = None, approver: int | None = None) -> Message:
            line = f"{self.scope.pk} {webhook} {approver} {notice.booking_key}"
            return Message(
                scope=self.scope, notice=notice, webhook_id=webhook, approver_id=approver, line=line
            )

        for notice, approvers in self._notices:
            if notice.for_organiser:
                yield message(notice)
            yield from (message(notice, approver=pk) for pk in approvers)
            yield from (message(notice, webhook=pk) for pk in self._webhooks_for(notice))

    def _webhooks_for(self, notice: Notice) -> list[int]:
        """A handover comes with a change, and a request that awaits approval has changed no booking."""
        return [] if notice.kind in (Kind.HANDED_OVER, Kind.TAKEN_AWAY, Kind.REQUESTED) else self._webhooks

    @cached_property
    def _webhooks(self) -> list[int]:
        return [pk for (pk,) in run_prepared(LIVE_WEBHOOKS, [self.scope.pk])]


def _is_bad_news(notice: Notice) -> bool:
    """The office changes its own bookings at their organisers' wish, but not those that people made."""
    if notice.earlier_organiser:
        return bool(notice.earlier_organiser.account_id)
    if notice.for_organiser and notice.kind in EDITS and notice.asker == Asker.OFFICE:
        return Organiser.objects.filter(bookings=notice.booking, account__isnull=False).exists()
    is_edit = notice.kind in EDITS and notice.asker == Asker.TIMETABLER
    return notice.for_organiser and (is_edit or notice.kind in Notice.SETBACKS)


def _resources_in(changes: Iterable[DateChange]) -> set[str]:
    slots = (slot for each in changes for slot in (each.before, each.after, each.asked) if slot)
    return {key for slot in slots for key in slot.resources}
