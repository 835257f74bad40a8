"""What the first page knows of each scope. The queries are the same for one scope as for a hundred."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.conf import settings
from django.db.models import Count, Q
from django.db.models.functions import Now

from apps.adapter.models import Cursor
from apps.core.models import Alert, Flags, HeldRecord, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, authority, timetabler
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet, Delivery, Stream
from apps.outbox.queries import delivers, next_change_sets


@dataclass
class Outbox:
    captured: int = 0
    published: int = 0
    capturing: bool = True
    delivering: bool = True
    next: ChangeSet | None = None


@dataclass
class Facts:
    """What is None, or has no key, is on a side that is elsewhere and has not told us."""

    scope: Scope
    modes: dict[str, str] = field(default_factory=dict)
    outboxes: dict[str, Outbox] = field(default_factory=dict)
    reverse_delivery: bool = True  # False if a side that is here has it off.
    applied: int | None = None
    applying: bool = True
    holds: int | None = None
    overdue_holds: int = 0
    quarantined: Counter[str] = field(default_factory=Counter)  # By consumer.
    alerts: dict[str, str] = field(default_factory=dict)  # Each open alert's severity, by its name.
    silence: str = ""


def local_facts(scopes: Sequence[Scope]) -> list[Facts]:
    facts = {scope.pk: Facts(scope) for scope in scopes}
    here = Q(scope__in=scopes, side__in=settings.BRIDGE_SIDES)
    for flags in Flags.objects.filter(here):
        known = facts[flags.scope_id]
        known.modes[flags.side] = flags.mode
        known.reverse_delivery &= flags.reverse_delivery
        known.outboxes[flags.side] = Outbox(capturing=flags.capture, delivering=delivers(flags))
        if flags.side == Side.BOOKING:
            known.applied, known.applying, known.holds = 0, flags.application, 0
    # Read from the end of the pipeline back, no stage is seen ahead of the one that feeds it.
    if Side.BOOKING in settings.BRIDGE_SIDES:
        for cursor in Cursor.objects.filter(scope__in=scopes):
            facts[cursor.scope_id].applied = cursor.applied_sequence
        held = Reservation.objects.filter(scope__in=scopes, state=Reservation.State.HELD).values_list("scope")
        overdue = Count("pk", filter=Q(lease_expires_at__lte=Now()))
        for scope, count, late in held.annotate(count=Count("pk"), late=overdue):
            facts[scope].holds, facts[scope].overdue_holds = count, late
    for delivery in Delivery.objects.filter(here):
        facts[delivery.scope_id].outboxes[delivery.side].published = delivery.published_sequence
    for stream in Stream.objects.filter(here):
        facts[stream.scope_id].outboxes[stream.side].captured = stream.last_sequence
    for waiting in ChangeSet.objects.filter(here, pk__in=next_change_sets()).defer("payload"):
        facts[waiting.scope_id].outboxes[waiting.side].next = waiting
    records = HeldRecord.objects.filter(scope__in=scopes, state=HeldRecord.State.QUARANTINED)
    for scope, consumer, count in records.values_list("scope", "consumer").annotate(Count("pk")):
        facts[scope].quarantined[consumer] = count
    alerts = Alert.objects.filter(here, resolved_at=None).values_list("scope", "name", "severity")
    for scope, name, severity in alerts.distinct().order_by("-severity"):
        facts[scope].alerts[name] = severity
    return list(facts.values())


def ask_the_other_side(facts: Facts) -> None:
    """On a split site, add what the peer says of one scope, or why it says nothing."""
    try:
        if Side.TIMETABLER not in settings.BRIDGE_SIDES:
            source = timetabler().status(facts.scope.key)
            facts.modes[Side.TIMETABLER] = source.mode
            facts.outboxes[Side.TIMETABLER] = Outbox(
                captured=source.source_sequence,
                published=source.published_sequence,
                capturing=source.flags["capture"],
                delivering=source.flags["publication"] and source.flags["activation_approved"],
            )
        if Side.BOOKING not in settings.BRIDGE_SIDES:
            mirror = authority().status(facts.scope.key)
            facts.modes[Side.BOOKING], facts.applied = mirror.mode, mirror.applied_sequence
    except (PortUnavailable, PortRefused) as error:
        facts.silence = str(error)
