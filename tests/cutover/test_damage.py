"""Cutting over and rolling back when a database, a gate or a side is not as it should be."""

from apps.ledger.models import Claim
from tests.cutover.support import claims, perform, run

BOOKED = "booking:b/2027-02-01"


def test_drift_in_a_seeded_ledger_is_left_to_the_next_seed(term):
    perform(term, "cutover", "gates pause drain reconcile verify seed")
    seeded = claims(term)
    Claim.objects.filter(resource__key="location:R1").delete()

    assert run(term, "cutover run")["mode"] == "enforcing"
    assert claims(term) == seeded
