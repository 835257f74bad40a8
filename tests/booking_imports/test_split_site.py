from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.booking_imports.support import as_file, counts
from tests.cutover.support import SIGNED
from tests.live import LiveScope
from tests.support import location


def test_bookings_wait_on_a_split_site_and_its_cutover_places_them(split_stack, tmp_path):
    file = tmp_path / "bookings.csv"
    days = ";".join(str(datetime.now(UTC).date() + timedelta(weeks=n)) for n in (1, 2))
    file.write_bytes(as_file(f"Talk,Hall,{days},18:00,19:00"))
    with closing(LiveScope(split_stack)) as live:
        live.change(location("hall", name="Hall")).raise_for_status()
        live.wait_until_mirrored()
        assert counts(split_stack.manage_json("import_bookings", str(file), "--scope", live.key)) == (
            1,
            1,
            0,
            0,
        )
        assert live.occupancy() == []

        cutover = split_stack.manage_json("cutover", "run", "--scope", live.key, *SIGNED)

        assert cutover == {"mode": "enforcing", "conflicts": []}
        assert [row["status"] for row in live.occupancy()] == ["confirmed"] * 2
        assert (
            len(live.rows("timetabler", "SELECT 1 FROM timetable_activity WHERE scope_id = %(scope)s")) == 2
        )
