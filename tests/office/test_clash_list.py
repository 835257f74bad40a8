import random
from datetime import UTC, datetime, timedelta

from apps.booking.models import Allocation
from apps.booking.occupancy.clashes import find_clashes, mirrored_claims
from tests.factories import AllocationFactory, ResourceFactory
from timetabler_bridge.claims import clashes_in, clashing_owners

MORNING = datetime(2027, 6, 1, 9, tzinfo=UTC)


def test_the_list_has_every_clash_that_a_sweep_of_all_the_claims_finds(scope, make_scope):
    def any_allocation():
        start = MORNING + timedelta(hours=chance.randrange(400))
        return AllocationFactory.build(
            scope=chance.choice(scopes),
            owner=f"activity:{chance.randrange(60)}",
            resource=chance.choice(["location:R", "location:Online", "staff:s"]),
            start=start,
            end=start + timedelta(hours=chance.choice([1, 1, 1, 2, 12])),
            share_key=chance.choice(["", "", "exams", "joint"]),
        )

    def essentials(clashes):
        return sorted((clash.owners, clash.start, clash.count) for clash in clashes)

    chance, scopes = random.Random(1), [scope, make_scope()]
    ResourceFactory(scope=scope, key="location:Online", exclusive=False)
    Allocation.objects.bulk_create(any_allocation() for _ in range(800))

    swept = clashing_owners(clashes_in(mirrored_claims(scope)))
    assert len(swept) > 100
    assert essentials(find_clashes(scope)) == essentials(swept)
