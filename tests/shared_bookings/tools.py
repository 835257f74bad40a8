"""What the tests of shared bookings ask and do again and again."""

from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from django.db.models import F, Q

from apps.adapter.hold_recovery import recover_overdue_holds
from apps.adapter.port import LocalAuthority
from apps.core.errors import Unavailable
from apps.core.flags import set_flags, set_mode
from apps.core.models import Mode, Side
from apps.ledger.models import Claim, Reservation
from apps.outbox.models import ChangeSet, Replay
from apps.timetable.storage import states_where
from apps.timetable.write.fencing_tokens import claim_requests_for
from tests.support import OPERATOR
from timetabler_bridge.claims import claims_of, clashes_in

FIRST = "booking:b/2027-02-01"
TOO_LONG = 8 * 24 * 3600  # Seconds. No request may wait for this long.
CLOCKS = {
    Reservation: ("created_at", "lease_expires_at", "looked_up_at"),
    ChangeSet: ("published_at",),
    Replay: ("requested_at", "finished_at"),
}
WEEKLY = "FREQ=WEEKLY;COUNT=3"


def hour(start, day=1):
    return f"2027-02-{day:02}T{start:02}:00", f"2027-02-{day:02}T{start + 1:02}:00"


def claims(scope):
    """List the ledger as owner, room, hour and state."""
    return sorted(
        (c.owner, c.resource.key.partition(":")[2], c.during.lower.hour, "held" if c.hold_id else "confirmed")
        for c in Claim.objects.filter(scope=scope).select_related("resource")
    )


def shown(api):
    return [(row["owner"], int(row["start"][11:13]), row["status"]) for row in api.occupancy()]


def outcomes(scope):
    """List what became of each reservation, in order of token."""
    reservations = Reservation.objects.filter(scope=scope).order_by("fencing_token")
    return [each.reason or each.state for each in reservations]


def assert_sound(scope):
    """Timetabler has no clash, and the ledger holds exactly its allocations."""
    demands = sorted(claims_of(claim_requests_for(scope, states_where(scope, "activity", Q()))))
    assert list(clashes_in(demands)) == []
    ledger = Claim.objects.filter(scope=scope).select_related("resource")
    assert (
        sorted((c.resource.key, c.during.lower, c.during.upper, c.owner, c.holder) for c in ledger) == demands
    )
    assert not ledger.exclude(hold=None).exists()


def sweep(scope, *, after_seconds):
    """Take the sweep's turn as if that much time had passed."""
    ago = timedelta(seconds=after_seconds)
    for model, columns in CLOCKS.items():
        model.objects.filter(scope=scope).update(**{column: F(column) - ago for column in columns})
    recover_overdue_holds(scope)


@contextmanager
def silent(port, operation):
    """While this lasts, an operation of a port gets no answer, alone or in a batch."""
    batch = {"confirm": "conclude", "release": "conclude", "reservation": "reservations"}.get(
        operation, operation
    )
    with mock.patch.multiple(
        port, **{name: mock.Mock(side_effect=Unavailable()) for name in (operation, batch)}
    ):
        yield


@contextmanager
def meanwhile(interfere, *, before=False):
    """Act once in Timetabler's next write: between reserve and commit, or between its read and reserve."""
    real, waiting = LocalAuthority.reserve, [interfere]

    def reserve(*arguments, **keywords):
        act = waiting.pop() if waiting else lambda: None
        if before:
            act()
        reservation = real(*arguments, **keywords)
        if not before:
            act()
        return reservation

    with mock.patch.object(LocalAuthority, "reserve", reserve):
        yield
    assert not waiting


def pause(scope, side=Side.TIMETABLER):
    return set_mode(scope=scope, side=side, mode=Mode.PAUSED, by=OPERATOR)


def go_mirror_only(scope, side=Side.TIMETABLER):
    pause(scope, side)
    set_flags(scope=scope, side=side, by=OPERATOR, reverse_delivery=False)
    set_mode(scope=scope, side=side, mode=Mode.MIRROR_ONLY, by=OPERATOR)
