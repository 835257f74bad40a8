"""What an installation can tell of itself. The sides of a split site swap this, and so reach one verdict.

Each side decides by its own clock and settings what is overdue, so a judge needs neither.
"""

from msgspec import Struct, field

AVAILABLE, UNAVAILABLE = "available", "unavailable"


class Pile(Struct):
    """Work that has waited too long, and the age of the oldest of it."""

    count: int
    seconds: float


class Unsent(Struct):
    """The first change set or command that Kafka has not acknowledged."""

    sequence: int
    status: str
    last_error: str
    overdue_seconds: float | None


class Outbox(Struct):
    captured: int = 0
    published: int = 0
    published_long_ago: int = 0  # A sequence that its reader should have dealt with by now.
    unsent: Unsent | None = None


class SideFacts(Struct):
    """One side of one scope."""

    mode: str
    flags_off: list[str]
    awaits_recovery: bool = False  # A restore has paused it.
    is_unchecked: bool = False  # Its database is new or restarted, and the restore check is overdue.
    outbox: Outbox = field(default_factory=Outbox)
    applied: int = 0
    holds: int = 0
    overdue_holds: int = 0
    unanswered: Pile | None = None  # Commands that Kafka has taken, and Timetabler has not answered.
    quarantined: dict[str, int] = {}  # By consumer.
    unreadable: int = 0  # Quarantined records that may be any scope's.
    parked: dict[str, Pile] = {}  # By consumer.
    queued: dict[str, Pile] = {}  # By kind of work.
    alerts: list[str] = []
    sources: dict[str, list[str]] = {}  # The subjects of the open alerts about imports, by alert.


class Lag(Struct):
    """The records that a consumer has yet to read, and those of them that have waited too long."""

    unread: int
    overdue: int


class Kafka(Struct):
    """`state` is `available`, `unavailable`, `denied` or `certificate`."""

    state: str
    missing_topics: list[str] = []
    absent_brokers: list[int] = []  # They hold copies of our partitions, and are silent or out of sync.
    takes_writes: bool = True
    lags: dict[str, Lag] = {}  # By consumer.


class Heartbeat(Struct):
    seconds: float | None  # Its age, or None if there has never been one.
    is_overdue: bool


class Evidence(Struct):
    """`postgres` may also be `read_only`. If it is not available, there are no heartbeats and no scopes."""

    sides: list[str]
    postgres: str
    redis: str
    kafka: Kafka
    heartbeats: dict[str, Heartbeat] = {}
    scopes: dict[str, dict[str, SideFacts]] = {}  # By the scope's key, and then by side.


class Survey(Struct):
    """This installation's evidence and, on a split site, the other's or the reason that there is none."""

    installations: list[Evidence]
    silent_side: str = ""
    silence: str = ""
