import pytest

from tests.booking_imports.support import as_file
from tests.cutover.support import carry_while_waiting, run
from tests.enforcing import pump
from tests.support import activity, deliver, location, manage, staff, write


@pytest.fixture
def campus(scope, api):
    """A mirror-only scope. Algebra has the Hall on 1 February at nine, and the Den is Resource Booking's."""
    rooms = location("hall", name="Hall"), location("lab", name="Physics Lab", aliases=["The Lab"])
    write(scope, *rooms, staff("s1", name="Tutor 1"), activity("A1", "hall", name="Algebra"))
    deliver(scope)
    api.put("resources/den", {"name": "Den"})
    api.put("resources/loft", {"name": "Loft"})
    return scope


@pytest.fixture
def carried(campus, monkeypatch, broker):
    """The campus, where messages move whenever a cutover or an import waits."""
    carry_while_waiting(monkeypatch, broker)
    monkeypatch.setattr("apps.booking.imports.loader.let_others_work", lambda: pump(campus))
    return campus


@pytest.fixture
def live(carried):
    run(carried, "cutover run")
    return carried


@pytest.fixture
def load(campus, tmp_path):
    """Import some rows under the usual headings, or a whole file."""

    def load(*rows, options=(), name="bookings.csv", **table):
        (tmp_path / name).write_bytes(as_file(*rows, **table))
        return manage("import_bookings", tmp_path / name, "--scope", campus.key, *options)

    return load
