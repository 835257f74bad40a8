"""Running cutover and rollback in this process, where nothing moves unless it is carried."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.booking.occupancy.clashes import mirrored_claims
from apps.core.models import Flags, Scope, Side
from apps.ledger.models import Claim
from apps.outbox.publisher import publish_pending
from tests.enforcing import pump
from tests.support import booking, manage

SIGNED = ("--operator", "operator", "--reason", "a test")
LATER = ("2027-02-01T14:00", "2027-02-01T15:00")


def carry_while_waiting(monkeypatch, broker):
    """Whenever a step waits, do what the publishers and consumers would."""

    def carry():
        for scope in Scope.objects.all():
            publish_pending(scope=scope, side=Side.BOOKING, broker=broker)
            pump(scope)

    monkeypatch.setattr("apps.cutover.status.let_others_work", carry)


def run(scope, line):
    return manage(*line.split(), "--scope", scope.key, *SIGNED)


def refused(scope, line):
    """Return the message of a command that must fail, and any report that it printed."""
    output = StringIO()
    with pytest.raises(CommandError) as failure:
        call_command(*line.split(), "--scope", scope.key, *SIGNED, "--json", stdout=output, stderr=StringIO())
    return str(failure.value), json.loads(output.getvalue() or "null")


def both(scope, name="mode"):
    """Give a flag on Timetabler's side, and on Resource Booking's."""
    return tuple(getattr(Flags.objects.get(scope=scope, side=side), name) for side in Side.values)


def claims(scope):
    rows = Claim.objects.filter(scope=scope, hold=None).values_list(
        "resource__key", "during", "owner", "holder"
    )
    return sorted((key, during.lower, during.upper, owner, holder) for key, during, owner, holder in rows)


def is_fully_claimed(scope):
    return [claim for claim in claims(scope) if not claim[0].startswith("local:")] == sorted(
        mirrored_claims(scope)
    )


def book(api, key="b", room="R2", **fields):
    """Return the status of a booking request, or the code of its refusal."""
    reply = api.put(f"bookings/{key}", booking(f"location:{room}", **fields)).json()
    return reply.get("code", reply["status"])


def perform(scope, procedure, steps):
    for step in steps.split():
        run(scope, f"{procedure} {step}")
