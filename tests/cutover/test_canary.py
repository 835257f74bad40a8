"""A canary that goes wrong keeps Timetabler's resources closed, and passes once the cause is mended."""

from datetime import timedelta

import pytest
from django.db.models import F

from apps.adapter.hold_recovery import holds, settle_hold
from apps.booking.models import Allocation
from apps.cutover import status
from apps.cutover.models import CUTOVER, Step
from apps.cutover.status import CANARY_RESOURCE
from apps.ledger.models import Claim
from apps.timetable.models import Location
from tests.cutover.support import book, refused, run
from tests.support import change, write
from timetabler_bridge.ports import CANARY

NOT_SHOWN = "was applied, but the mirror or the ledger does not show it"


def archive_its_room(scope, carry):
    if holds(scope).exists() and not Location.objects.get(key=CANARY).archived:
        write(scope, change("location", CANARY, {"name": "Canary", "archived": True}))
    carry()


def void_its_hold(scope, carry):
    for hold in holds(scope):
        settle_hold(scope, hold.key, void_reason="lease_expired")
    carry()


def mirror_it_early(scope, carry):
    carry()
    Allocation.objects.filter(resource=CANARY_RESOURCE).update(start=F("start") - timedelta(hours=1))


def lose_its_claim(scope, carry):
    carry()
    Claim.objects.filter(resource__key=CANARY_RESOURCE, hold=None).delete()


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (archive_its_room, "was rejected"),
        (void_its_hold, "(lease_expired)"),
        (mirror_it_early, NOT_SHOWN),
        (lose_its_claim, NOT_SHOWN),
    ],
)
def test_a_canary_that_is_rejected_or_mirrored_wrongly_opens_nothing(term, api, monkeypatch, fault, told):
    for step in CUTOVER[: CUTOVER.index(Step.CANARY)]:
        run(term, step.command)
    carry = status.let_others_work
    with monkeypatch.context() as patch:
        patch.setattr(status, "let_others_work", lambda: fault(term, carry))
        assert told in refused(term, "cutover run")[0]

    assert "No canary has passed" in refused(term, "cutover open location:R2")[0]
    assert book(api) == "mirror_only"
    run(term, "cutover run")
    assert book(api) == "pending"
    assert not Allocation.objects.filter(resource=CANARY_RESOURCE).exists()
