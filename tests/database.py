"""Emptying the test database after a test that really commits.

Django's own way empties every table and then makes all permissions and groups again, which takes longer
than most tests do. The rows that `migrate` made are left in place instead.
"""

import pytest
from django.db import connection
from django.test import TransactionTestCase

MADE_BY_MIGRATE = {"auth_group", "auth_group_permissions", "auth_permission", "django_content_type"}


def empty_tables():
    tables = set(connection.introspection.django_table_names(only_existing=True, include_views=False))
    with connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {', '.join(sorted(tables - MADE_BY_MIGRATE))}")


@pytest.fixture(scope="session", autouse=True)
def _keep_what_migrate_made():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: empty_tables())
        yield
