import pytest

from tests.admin.people import make_user, signed_in


@pytest.fixture
def root(db):
    return signed_in(make_user(is_superuser=True))
