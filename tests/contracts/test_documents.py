import pytest

from tests.support import manage
from timetabler_bridge.paths import ROOT


@pytest.mark.parametrize("name", ["openapi.json", "asyncapi.json"])
def test_the_published_contracts_are_current(name, tmp_path):
    manage("contracts", tmp_path)
    is_current = (ROOT / "docs/contracts" / name).read_text() == (tmp_path / name).read_text()
    assert is_current, "Run: ./bridge manage contracts docs/contracts"
