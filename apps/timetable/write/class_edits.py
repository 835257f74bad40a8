"""Changes to a class or to one of its dates, from a form that may be out of date or sent twice."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from apps.core.audit import Operator, audit
from apps.core.edits import EditedSince
from apps.core.errors import Invalid
from apps.core.models import Flags, Scope, Side
from apps.timetable.classes import DateOfClass, Meeting, WholeClass, load_class, term_of
from apps.timetable.models import Activity, Origin, Receipt
from apps.timetable.write.booking_activities import is_booking_activity
from apps.timetable.write.changed_dates import carry_over, replaced_date
from apps.timetable.write.changes import ChangesWrite, commit_changes
from apps.timetable.write.edits import request_id_of
from apps.timetable.write.plan import RequestedState, check_dated, check_term, read_changes
from timetabler_bridge.changes import ActivityChange
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import ActivityState, ClassDate, Key
from timetabler_bridge.wire import digest

FIELD = "changes[0].state"
LONGEST_ID_STEM = 180  # Leaves room in an id for a date and a number.

Edits = Mapping[Key, ActivityState | None]


class Asked(NamedTuple):
    """A form as it was sent. `seen` is the class's fingerprint when the form was opened."""

    scope: Scope
    seen: str
    form_id: str
    by: Operator
    may_displace: Collection[str] = ()


def create_class(*, change: ActivityChange, asked: Asked) -> Receipt:
    state = read_class(asked.scope, change)
    return _write(change.id, "create", change, lambda _: {change.key: state}, asked)


def edit_class(*, change: ActivityChange, asked: Asked) -> Receipt:
    """Change the whole class. Its changed and cancelled dates stay so, for as long as it has them."""
    new = read_class(asked.scope, change)

    def derive(whole: WholeClass | None) -> Edits:
        assert whole
        edited = edited_class(whole, new)
        return {whole.key: edited.state, **dict.fromkeys(whole.changed), **edited.changed}

    return _write(change.id, "edit", change, derive, asked)


def delete_class(*, id: str, asked: Asked) -> Receipt:
    return _write(id, "delete", None, lambda _: {Key("activity", id): None}, asked)


def change_date(*, id: str, day: date, meeting: Meeting, asked: Asked) -> Receipt:
    """Have one date meet at another time, or place, or with other staff. As usual is no change at all."""
    meeting = Meeting(sorted(meeting.occurrences), sorted(meeting.locations), sorted(meeting.staff))
    check_dated(meeting.occurrences, FIELD)

    def derive(whole: WholeClass, dated: DateOfClass) -> Edits:
        if meeting == dated.usual:
            return _unchanged(whole, dated, skipped=False)
        new = ActivityState(whole.state.name, share_key=whole.state.share_key, replaces=ClassDate(id, day))
        before = whole.changed[dated.changed] if dated.changed else new
        return {
            whole.key: whole.skipping(day, skipped=True),
            dated.changed or _unused_key(whole, day): replace(before, **meeting._asdict()),
        }

    return _write_date(id, day, "change_date", meeting, derive, asked)


def cancel_date(*, id: str, day: date, asked: Asked) -> Receipt:
    return _write_date(id, day, "cancel_date", None, lambda *each: _unchanged(*each, skipped=True), asked)


def restore_date(*, id: str, day: date, asked: Asked) -> Receipt:
    """Have a changed or cancelled date meet as the class has it."""
    return _write_date(id, day, "restore_date", None, lambda *each: _unchanged(*each, skipped=False), asked)


def read_class(scope: Scope, change: ActivityChange) -> ActivityState:
    state = read_changes([change], scope.zone)[change.key].state
    assert isinstance(state, ActivityState), "A deletion has a use case of its own."
    return state


def edited_class(whole: WholeClass, new: ActivityState) -> WholeClass:
    """Give a class as an edit would leave it. A changed date follows it in all that was not changed."""
    scope, term = whole.scope, term_of(whole.scope, new)
    new = replace(new, replaces=whole.state.replaces)
    if not whole.state.skip:
        return WholeClass(scope, whole.key, new, term, {})
    check_term(whole.key, new, {Key("term", new.term or ""): term}, FIELD)
    carried = carry_over(new, whole.state, whole.changed, term, scope.zone)
    after = WholeClass(scope, whole.key, carried.state, term, carried.kept)

    def following(changed: ActivityState) -> ActivityState:
        day = replaced_date(changed)
        was = whole.dates.get(day, after.dates[day]).usual._asdict() | {"share_key": whole.state.share_key}
        now = after.dates[day].usual._asdict() | {"share_key": new.share_key}
        return replace(changed, **{name: now[name] for name in was if getattr(changed, name) == was[name]})

    return WholeClass(
        scope, whole.key, after.state, term, {key: following(each) for key, each in after.changed.items()}
    )


def _unchanged(whole: WholeClass, dated: DateOfClass, *, skipped: bool) -> Edits:
    gone = {dated.changed: None} if dated.changed else {}
    return {whole.key: whole.skipping(dated.day, skipped=skipped), **gone}


def _unused_key(whole: WholeClass, day: date) -> Key:
    stem = f"{whole.key.id[:LONGEST_ID_STEM]}@{day}"
    ids = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    activities = Activity.objects.filter(scope=whole.scope)
    return Key("activity", next(id for id in ids if not activities.filter(key=id).exists()))


def _write_date(
    id: str,
    day: date,
    action: str,
    typed: object,
    derive: Callable[[WholeClass, DateOfClass], Edits],
    asked: Asked,
) -> Receipt:
    def of_date(whole: WholeClass | None) -> Edits:
        if not whole or day not in whole.dates:
            raise Invalid("day", f"The class does not meet on {day_in_words(day)}")
        if is_booking_activity(whole.key) or whole.state.replaces:
            raise Invalid("day", "This is one date already. Edit or delete the activity itself")
        return derive(whole, whole.dates[day])

    return _write(id, action, [action, id, day, typed], of_date, asked, date=str(day))


def _write(
    id: str,
    action: str,
    typed: object,
    derive: Callable[[WholeClass | None], Edits],
    asked: Asked,
    **details: str,
) -> Receipt:
    """Write what `derive` makes of the class, if that is still as the form saw it."""
    scope, request_id = asked.scope, request_id_of(asked.form_id, typed)

    def as_seen(whole: WholeClass | None) -> bool:
        return whole is None if action == "create" else bool(whole and whole.fingerprint == asked.seen)

    # A form that is out of date goes on with nothing to write, in case it is a repeat.
    edits = derive(read) if as_seen(read := load_class(scope, id)) else {}

    def admit(_: Flags, receipt: Receipt) -> None:
        if receipt.outcome == Receipt.Outcome.APPLIED:
            return  # A repeat.
        whole = load_class(scope, id)
        if whole and action == "create":
            raise Invalid("id", f"{whole.state.name} has this id already")
        others = {key.id for key in edits} - {id, *(whole.activities if whole else ())}
        taken = Activity.objects.filter(scope=scope, key__in=others)
        if not (edits and as_seen(whole)) or taken.exists():
            raise EditedSince()
        audit(scope, Side.TIMETABLER, f"activity.{action}", id, by=asked.by, request_id=request_id, **details)

    write = ChangesWrite(
        scope=scope,
        origin=Origin.ADMIN,
        request_id=request_id,
        request_hash=digest([request_id, id]),
        actor=asked.by.name,
        alone=True,  # So the class, its changed dates and its term stay as `admit` finds them.
        wanted={key: RequestedState(FIELD, state) for key, state in edits.items()},
        on_admit=admit,
        may_displace=asked.may_displace,
    )
    return commit_changes(write)
