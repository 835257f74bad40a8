import pytest

from apps.core.flags import set_flags
from apps.core.models import Side
from apps.outbox.models import Aggregate, ChangeSet, MemberEntry, Stream
from apps.timetable.storage import MODELS
from tests.support import OPERATOR, write


@pytest.fixture
def scope(make_scope):
    """A scope as a real one starts: capturing, and not publishing."""
    return make_scope(sandbox=False)


@pytest.fixture
def switch(scope):
    return lambda **switches: set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, **switches)


@pytest.fixture
def write_uncaptured(scope, switch):
    """Change the timetable as it was changed before it had an outbox."""

    def run(*changes):
        publishing = switch().publication
        switch(capture=False, publication=False)
        write(scope, *changes)
        switch(capture=True, publication=publishing)

    return run


def _dump(models, scope):
    return [list(model.objects.filter(scope=scope).order_by("pk").values()) for model in models]


@pytest.fixture
def outbox_rows(scope):
    return lambda: _dump([Stream, Aggregate, MemberEntry, ChangeSet], scope)


@pytest.fixture
def timetable_rows(scope):
    return lambda: _dump(MODELS.values(), scope)
