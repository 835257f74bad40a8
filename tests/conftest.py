import gc
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.contrib import admin
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from apps.console.health.cluster import inspect_cluster
from apps.console.health.site_faults import PROCESSES
from apps.core.heartbeats.pulse import SWEEPS, record_heartbeat
from apps.core.keys import create_key
from apps.core.scopes import create_scope
from tests.support import OPERATOR, Api, eventually
from timetabler_bridge.kafka import KafkaBroker

pytest_plugins = ["tests.database", "tests.mail", "tests.provider", "tests.stack_fixtures"]
admin.autodiscover()  # Some tests are made from the list of screens.

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    """What is loaded by now lasts for the whole run, so the garbage collector need not look at it again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def calendar_clock(monkeypatch):
    """The past is treated apart, so in this process it is always before the dates that tests book.

    A stack has the real clock, so a test that uses one books dates that it counts from today.
    """
    clock = SimpleNamespace(time=datetime(2026, 12, 1, tzinfo=UTC))
    monkeypatch.setattr("apps.core.models.Scope.now", lambda _: clock.time)
    return clock


@pytest.fixture
def make_scope(db):
    """Make scopes. A test that needs real commits or threads also asks for `transactional_db`."""

    def make(timezone="Europe/London", sandbox=True):
        return create_scope(
            key=f"s-{uuid.uuid4().hex[:10]}", timezone=timezone, sandbox=sandbox, by=OPERATOR
        )[0]

    return make


@pytest.fixture
def scope(make_scope):
    return make_scope()


@pytest.fixture
def api_for(db):
    def make(scope, rights=("all",)):
        return Api(create_key(scope=scope, name=uuid.uuid4().hex, rights=rights, by=OPERATOR))

    return make


@pytest.fixture
def api(api_for, scope):
    return api_for(scope)


@pytest.fixture(scope="session")
def topics():
    """This run's own topics on the real broker, by their short names."""
    names = list(settings.BRIDGE_TOPICS.values())
    settings.BRIDGE_KAFKA.create_topics(names, partitions=1)
    yield settings.BRIDGE_TOPICS
    admin = settings.BRIDGE_KAFKA.admin()
    admin.delete_topics(names)
    admin.close()


@pytest.fixture
def broker(topics):
    real = KafkaBroker(settings.BRIDGE_KAFKA)
    yield real
    real.close()


@pytest.fixture
def well_site(db, settings):
    """A site with nothing wrong: topics that hold no other test's records, and a heartbeat from everyone."""
    settings.BRIDGE_KAFKA_PREFIX = prefix = f"well-{uuid.uuid4().hex[:10]}"
    settings.BRIDGE_TOPICS = {name: f"{prefix}.{name}.v1" for name in settings.BRIDGE_TOPICS}
    settings.BRIDGE_KAFKA.create_topics(list(settings.BRIDGE_TOPICS.values()), partitions=1)
    settings.BRIDGE_HEARTBEAT_TIMEOUT_SECONDS = settings.BRIDGE_LAG_ALERT_SECONDS = 3600
    for process in (*PROCESSES, SWEEPS):
        record_heartbeat(process)
    eventually(lambda: inspect_cluster().lags)  # A new broker takes a moment to set up its groups.
