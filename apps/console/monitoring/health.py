"""The verdict and its evidence as metrics, so that the alert rules say what the first page says."""

import math
from collections.abc import Iterator

from prometheus_client.core import Metric

from apps.console.health.evidence import AVAILABLE, Survey
from apps.console.health.faults import LEVELS, level_of
from apps.console.health.site_faults import site_faults
from apps.console.health.verdicts import judge
from apps.console.monitoring.gauges import gauge


def health_metrics(survey: Survey) -> Iterator[Metric]:
    here = survey.installations[0]
    # With no scope to put them down to, as when PostgreSQL is down, the site's faults still count.
    faults = {key: judge(survey, key).faults for key in here.scopes} or {"": site_faults(survey)}
    levels = [(key, LEVELS.index(level_of(found))) for key, found in faults.items()]
    yield gauge("health", "The verdict: 0 is well, 1 is attention and 2 is blocked.", "scope", levels)
    rows = [(key, f.code, f.level, f.side, f.subject, 1) for key, found in faults.items() for f in found]
    yield gauge("health_faults", "The faults behind the verdict.", "scope code level side subject", rows)
    states = {"postgres": here.postgres, "redis": here.redis, "kafka": here.kafka.state}
    answering = [(name, state == AVAILABLE) for name, state in states.items()]
    yield gauge("service_up", "Whether the service answered this scrape.", "service", answering)
    ages = [
        (name, math.inf if beat.seconds is None else beat.seconds) for name, beat in here.heartbeats.items()
    ]
    yield gauge("heartbeat_age_seconds", "The age of a process's last heartbeat.", "process", ages)
    unread = [(name, lag.unread) for name, lag in here.kafka.lags.items()]
    yield gauge("consumer_unread_records", "Records that Kafka says are yet to be read.", "consumer", unread)
