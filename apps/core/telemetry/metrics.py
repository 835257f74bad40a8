"""What processes count as they work. State is read from PostgreSQL at each scrape instead.

A label's value is a scope's key or a name from our own code, never anything that a caller sent.
"""

from prometheus_client import REGISTRY, Counter, Gauge, Histogram

SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(f"bridge_{name}", text, labels, registry=REGISTRY)


def timer(name: str, text: str, *labels: str) -> Histogram:
    return Histogram(f"bridge_{name}_seconds", text, labels, registry=REGISTRY, buckets=SECONDS)


def gauge(name: str, text: str, *labels: str) -> Gauge:
    return Gauge(f"bridge_{name}", text, labels, registry=REGISTRY, multiprocess_mode="mostrecent")


HTTP = timer("http_request", "Time to answer a request.", "method", "route", "status")
REFUSALS = counter("refusals", "API refusals, by error code.", "code")

WRITES = counter("writes", "Timetable requests, by what became of them.", "scope", "origin", "outcome")
WRITE_TIME = timer("write", "Time to apply a timetable request.", "scope", "origin")
LOCK_WAIT = timer("lock_wait", "Time that a transaction spent taking its locks.", "scope", "side")

PUBLISH_TIME = timer("publish", "Time from sending a change set to the broker's acknowledgement.", "scope")
PUBLISH_ERRORS = counter("publish_errors", "Sends that the broker did not acknowledge.", "scope")

DELIVERIES = counter("deliveries", "Change sets that the adapter applied or had seen.", "scope", "outcome")
APPLY_TIME = timer("apply", "Time to write one batch of change sets to the mirrors.", "scope")
MIRROR_DELAY = timer("mirror_delay", "Time from a change set's capture to its application.", "scope")

COMMANDS = counter("commands", "Booking commands, by what became of them.", "scope", "outcome")
COMMAND_DELAY = timer("command_delay", "Time from a command's capture to Timetabler's answer.", "scope")
RESERVATIONS = counter("reservations", "Holds that have ended, by Timetabler's receipt.", "scope", "outcome")
RESERVATION_REFUSALS = counter("reservation_refusals", "Refused reservations.", "scope", "code", "cause")
LEASE_MARGIN = timer("lease_margin", "What was left of a lease when its hold was confirmed.", "scope")
ECHOES = counter("echoes", "Applied change sets that came from a booking's own command.", "scope")

OFFSET = gauge("consumer_offset", "The offset last committed.", "consumer", "partition")
OFFSET_LAG = gauge("consumer_lag_records", "Records beyond the committed offset.", "consumer", "partition")
POLLED = gauge("consumer_polled_timestamp_seconds", "When the consumer last polled.", "consumer")
CONSUMER_EVENTS = counter("consumer_events", "Rebalances and interruptions.", "consumer", "event")

TASKS = counter("tasks", "Background tasks that have ended.", "task", "outcome")
TASK_ENDED = gauge("task_succeeded_timestamp_seconds", "When the task last succeeded.", "task")
WAKES = counter("wakes", "Attempts to wake a worker after a commit.", "task", "outcome")
