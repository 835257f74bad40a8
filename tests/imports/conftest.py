import pytest

from tests.support import manage


@pytest.fixture
def load_file(scope, tmp_path):
    """Import text or bytes through the command, always as the source `t`."""

    def run(content, *options):
        path = tmp_path / "t"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return manage("import_timetable", path, "--scope", scope.key, *options)

    return run
