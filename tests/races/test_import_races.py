from contextlib import nullcontext

import pytest

from apps.timetable.models import Activity
from tests.imports.files import table
from tests.support import manage


@pytest.fixture
def load(scope, tmp_path):
    """Give a call that imports a file of one class."""

    def prepare(name, day, source="term"):
        path = tmp_path / name
        path.write_text(table(f"{name},{name},2027-02-{day:02},09:00,10:00"))
        return lambda: manage("import_timetable", path, "--scope", scope.key, "--source", source)

    return prepare


def stored():
    return sorted(Activity.objects.values_list("key", flat=True))


def test_a_second_import_of_a_source_is_refused_until_the_first_has_ended(race, load):
    first, second = race(load("Maths", 1), load("Art", 2))

    assert first["created"] == 1
    assert "Another import of this source is under way" in str(second)
    assert stored() == ["term/Maths"]
    assert load("Maths", 3)()["updated"] == 1


def test_without_the_lock_a_source_ends_as_a_mix_of_both_files(race, load, monkeypatch):
    monkeypatch.setattr("apps.core.db.locks.session_lock", lambda *_, **__: nullcontext())

    race(load("Maths", 1), load("Art", 2))

    assert stored() == ["term/Art", "term/Maths"]


def test_imports_of_two_sources_go_side_by_side(race, load):
    race(load("Maths", 1), load("Art", 2, source="exams"))

    assert stored() == ["exams/Art", "term/Maths"]
