"""Cutting over and rolling back when a database, a gate or a side is not as it should be."""

from apps.ledger.models import Claim
from apps.timetable.models import Location
from tests.cutover.support import claims, perform, refused, run
from tests.support import activity, location, write

BOOKED = "booking:b/2027-02-01"


def test_drift_in_a_seeded_ledger_is_left_to_the_next_seed(term):
    perform(term, "cutover", "gates pause drain reconcile verify seed")
    seeded = claims(term)
    Claim.objects.filter(resource__key="location:R1").delete()

    assert run(term, "cutover run")["mode"] == "enforcing"
    assert claims(term) == seeded


def test_a_room_that_became_exclusive_without_capture_blocks_the_cutover(term):
    write(term, location("Field", exclusive=False), activity("F1", "Field"), activity("F2", "Field"))
    Location.objects.filter(key="Field").update(exclusive=True)

    assert "bootstrap_resources" in refused(term, "cutover run")[0]
    assert claims(term) == []
