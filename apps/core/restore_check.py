"""Comparing the two sides' memories, to find out whether either database was restored to an earlier time.

Whichever process needs the answer carries the messages. No call makes another, so the two web servers never
wait for each other. A witness is always read before the side that it judges, so lag cannot look like loss.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import structlog

from apps.core.continuity import is_unchecked
from apps.core.errors import BridgeError, NotFound
from apps.core.models import Mode, Scope
from apps.core.ports import PortRefused, PortUnavailable, authority, timetabler
from timetabler_bridge.restores import BookingMemory, Lapse, TimetablerMemory

T = TypeVar("T")
log = structlog.get_logger(__name__)


def after_restore_check(scope: Scope, attempt: Callable[[], T]) -> T:
    """Make an attempt at a write. If it finds a database unchecked, check and try once more."""
    try:
        return attempt()
    except BridgeError as error:
        if not is_unchecked(error):
            raise
    try_restore_check(scope)
    return attempt()


def try_restore_check(scope: Scope) -> None:
    """Check if the witnesses answer. If they do not, an unchecked side goes on refusing writes."""
    try:
        check_for_restore(scope)
    except (PortUnavailable, PortRefused) as error:
        log.warning("restore_check_incomplete", scope=scope.key, code=error.code)


def check_for_restore(scope: Scope) -> None:
    """Have each side judge itself. If either has forgotten something, both pause."""
    try:
        remembered = _booking_memory(scope)
    except PortUnavailable:
        timetabler().compare(scope.key, booking=None)  # That may be enough for a scope that is mirror-only.
        raise
    if remembered.is_recovering:
        return
    theirs = _judge_timetabler(scope, remembered)
    for memory in _timetabler_memories(scope, remembered.compared_sequence, theirs):
        if lapses := authority().compare(scope.key, timetabler=memory):
            _judge_timetabler(scope, BookingMemory(lapses=lapses))
            return


def _booking_memory(scope: Scope) -> BookingMemory:
    try:
        return authority().memory(scope.key)
    except PortRefused as refusal:
        if refusal.code != NotFound.code:
            raise
        return BookingMemory()  # Resource Booking has yet to be given this scope.


def _judge_timetabler(scope: Scope, remembered: BookingMemory) -> list[Lapse]:
    try:
        return timetabler().compare(scope.key, booking=remembered)
    except PortRefused as refusal:
        if refusal.code != NotFound.code:
            raise
        return []  # A Timetabler of an earlier release cannot judge itself, but can still be a witness.


def _timetabler_memories(scope: Scope, compared: int, lapses: list[Lapse]) -> Iterator[TimetablerMemory]:
    """Read the commits from a snapshot. Any that it leaves out has been overwritten by one that it has."""
    told = timetabler().status(scope.key)
    last, standing = told.source_sequence, (told.mode == Mode.MIRROR_ONLY, told.token_floor, lapses)
    after = min(compared, last)
    while told.seeded and after < last and not lapses:
        page = timetabler().snapshot(scope.key, watermark=last, after=after)
        committed = [each.reservation_id for each in page.envelopes if each.reservation_id]
        through = page.next_after or last
        yield TimetablerMemory(*standing, after, through, committed, is_last=False)
        after = through
    yield TimetablerMemory(*standing, after, last)
