import pytest

from tests.admin.people import make_user, signed_in
from tests.support import manage


@pytest.fixture
def load_file(scope, tmp_path):
    """Import text or bytes through the command, always as the source `t`."""

    def run(content, *options):
        path = tmp_path / "t"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return manage("import_timetable", path, "--scope", scope.key, *options)

    return run


@pytest.fixture
def load_rooms(scope, tmp_path):
    """Import a room list through the command, given as its bytes or as its lines."""

    def run(*lines, options=()):
        path = tmp_path / "rooms"
        path.write_bytes(lines[0] if isinstance(lines[0], bytes) else "\n".join(lines).encode())
        return manage("import_rooms", path, "--scope", scope.key, *options)

    return run


@pytest.fixture
def office(scope):
    return signed_in(make_user("timetable.view_upload", "timetable.apply_upload", scopes=[scope]))
