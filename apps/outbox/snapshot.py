"""The latest member of every aggregate at a watermark, a page at a time.

Nothing at or below a committed sequence ever changes, so the pages agree with no transaction between them.
"""

import uuid

import msgspec
from django.conf import settings

from apps.core.db.sql import first_within, run_sql
from apps.core.errors import Invalid
from apps.core.models import Scope, Side
from apps.outbox.models import ChangeSet
from apps.outbox.queries import position
from timetabler_bridge import wire
from timetabler_bridge.ports import SnapshotPage

MAX_ENVELOPES = 1000
MAX_SCANNED_MEMBERS = 5000

# Versions are consecutive, so a member is the latest unless the very next one is within the watermark.
# As a scalar subquery that is one index probe a member, however long the history.
LATEST_MEMBERS = """
    SELECT sequence, array_agg(aggregate_type || ':' || aggregate_id) FROM outbox_memberentry entry
    WHERE (scope_id, side) = (%(scope)s, %(side)s) AND sequence > %(after)s AND sequence <= %(last)s
      AND coalesce((
        SELECT next.sequence > %(watermark)s FROM outbox_memberentry next
        WHERE (next.scope_id, next.side, next.aggregate_type, next.aggregate_id, next.version)
            = (entry.scope_id, entry.side, entry.aggregate_type, entry.aggregate_id, entry.version + 1)
      ), true)
    GROUP BY sequence ORDER BY sequence
"""


def snapshot_page(
    scope: Scope, *, watermark: int | None = None, after: int = 0, limit: int = MAX_ENVELOPES
) -> SnapshotPage:
    """Return the envelopes that follow `after`, one for each change set that still has a latest member."""
    current = position(scope, Side.TIMETABLER).source_sequence
    watermark = current if watermark is None else watermark
    if not 0 <= watermark <= current:
        raise Invalid("watermark", f"Must be from 0 to the current sequence, {current}")
    if not 0 <= after <= watermark:
        raise Invalid("after", f"Must be from 0 to the watermark, {watermark}")
    stream = ChangeSet.objects.filter(scope=scope, side=Side.TIMETABLER).order_by("sequence")
    last, scanned = after, 0
    window = stream.filter(sequence__gt=after, sequence__lte=min(watermark, after + MAX_SCANNED_MEMBERS))
    for sequence, member_count in window.values_list("sequence", "member_count"):
        if scanned >= MAX_SCANNED_MEMBERS:
            break
        last, scanned = sequence, scanned + member_count
    bounds = {"scope": scope.pk, "side": Side.TIMETABLER, "after": after, "last": last}
    latest = dict(run_sql(LATEST_MEMBERS, bounds | {"watermark": watermark}))
    wanted = stream.filter(sequence__in=list(latest)[:limit])
    change_sets = first_within(wanted, count=limit, max_bytes=settings.BRIDGE_SNAPSHOT_PAGE_BYTES)
    if len(change_sets) < len(latest):
        last = change_sets[-1].sequence
    envelopes = [_cut_down(each, set(latest[each.sequence])) for each in change_sets]
    return SnapshotPage(watermark, envelopes, last if last < watermark else None)


def _cut_down(change_set: ChangeSet, keys: set[str]) -> wire.Envelope:
    """Keep the given members. The event id depends on which they are, so one id never has two contents."""
    live = change_set.envelope()
    members = [member for member in live.members if str(member.key) in keys]
    event_id = str(uuid.uuid5(change_set.transaction_id, wire.digest(sorted(keys))))
    cut = msgspec.structs.replace(live, event_id=event_id, members=members, transaction_count=len(members))
    return wire.seal(cut)
