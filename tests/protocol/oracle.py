"""What must be true of a scope, judged from its tables in plain SQL. It imports nothing of the product."""

import json
from collections import namedtuple
from itertools import combinations

from django.db import connection

from tests.protocol.displacements import Displacements
from tests.protocol.floor import floor_of, trespasses

Row = namedtuple("Row", "resource start end owner share_key")

TIMETABLE = """
    SELECT resource, (period ->> 'start')::timestamptz, (period ->> 'end')::timestamptz,
        CASE WHEN starts_with(key, 'booking:') THEN key ELSE 'activity:' || key END, coalesce(share_key, '')
    FROM timetable_activity, jsonb_array_elements(occurrences) period, LATERAL (
        SELECT 'location:' || unnest(locations) UNION ALL SELECT 'staff:' || unnest(staff)
    ) used (resource)
    WHERE scope_id = %(scope)s
"""
PARTS = "SELECT 'location:' || key, parts FROM timetable_location WHERE scope_id = %(scope)s"
MIRRORED_PARTS = "SELECT key, parts FROM booking_resource WHERE scope_id = %(scope)s"
CATALOGUE = """
    SELECT 'location:' || key, parts, closures FROM timetable_location WHERE scope_id = %(scope)s
    UNION ALL SELECT 'staff:' || key, '{}', closures FROM timetable_staff WHERE scope_id = %(scope)s
"""
MIRRORED_CATALOGUE = "SELECT key, parts, closures FROM booking_resource WHERE scope_id = %(scope)s"
CHANGE_SETS = """
    SELECT sequence, payload FROM outbox_changeset
    WHERE scope_id = %(scope)s AND side = 'timetabler' AND sequence > %(after)s ORDER BY sequence
"""
CLAIMS = """
    SELECT key, lower(during), upper(during), owner, coalesce(substring(holder FROM '^share:(.*)'), '')
    FROM ledger_claim claim JOIN ledger_claimable resource ON resource.id = resource_id
    WHERE claim.scope_id = %(scope)s
"""
OCCUPANCY = """
    SELECT resource, start, "end", owner, share_key FROM booking_allocation WHERE scope_id = %(scope)s
"""
MIRRORS = f"""
    WITH timetable_activity AS (
        SELECT scope_id, aggregate_id AS key, state ->> 'share_key' AS share_key,
            state -> 'occurrences' AS occurrences,
            ARRAY(SELECT jsonb_array_elements_text(state -> 'locations')) AS locations,
            ARRAY(SELECT jsonb_array_elements_text(state -> 'staff')) AS staff
        FROM booking_mirror WHERE aggregate_type = 'activity'
    ) {TIMETABLE}
"""
BOOKED = """
    SELECT unnest(o.resources), o.start, o."end", 'booking:' || b.key || '/' || day, share_key
    FROM booking_occurrence o JOIN booking_booking b ON b.id = booking_id
    WHERE scope_id = %(scope)s AND o.status = 'confirmed'
"""
UNFINISHED = """
    SELECT 'hold', key FROM ledger_reservation WHERE scope_id = %(scope)s AND state = 'held'
    UNION ALL SELECT 'workflow', id::text FROM adapter_workflow
        WHERE scope_id = %(scope)s AND closed_at IS NULL
    UNION ALL SELECT state, reason FROM core_heldrecord WHERE scope_id = %(scope)s AND state <> 'processed'
    UNION ALL SELECT 'alert', name FROM core_alert WHERE scope_id = %(scope)s AND resolved_at IS NULL
"""
# Rooms that were merged into another, and have since been made again under their old ids.
MADE_AGAIN = """
    SELECT again.key FROM timetable_location again JOIN timetable_location kept USING (scope_id)
    WHERE scope_id = %(scope)s AND again.key = ANY(kept.aliases) AND again.id <> kept.id
"""
# The ledger and the booking's user must both have been told what Timetabler's receipt says.
UNTOLD = """
    SELECT key, version FROM booking_bookingrequest
    JOIN (SELECT id AS booking_id, key, scope_id FROM booking_booking) booking USING (booking_id)
    WHERE scope_id = %(scope)s AND NOT starts_with(key, 'cutover-canary')
        AND (outcome IN ('rejected', 'voided'))::int <> (
            SELECT count(*) FROM core_alert
            WHERE (scope_id, name, subject) = (%(scope)s, 'booking_rejected', key || ', version ' || version)
        )
"""
MISREPORTED = """
    SELECT key, state, receipt.outcome, request.outcome FROM ledger_reservation reservation
    LEFT JOIN timetable_reservationreceipt receipt ON receipt.reservation_id = key
    LEFT JOIN adapter_workflow workflow ON workflow.reservation_id = reservation.id
    LEFT JOIN booking_bookingrequest request ON request.id = request_id
    WHERE reservation.scope_id = %(scope)s AND (
        receipt.id IS NULL OR (state = 'confirmed') <> (receipt.outcome = 'applied')
        OR request.outcome <> receipt.outcome
    )
"""
STATUSES = """
    SELECT key, status, EXISTS (
        SELECT FROM timetable_activity activity
        WHERE activity.scope_id = booking.scope_id AND occurrences <> '[]'
            AND starts_with(activity.key, 'booking:' || booking.key || '/')
    ) FROM booking_booking booking WHERE scope_id = %(scope)s
"""


class Oracle:
    def __init__(self, scope_id, non_exclusive=()):
        self.scope_id, self.non_exclusive = scope_id, non_exclusive
        self.states, self.sequence = {}, 0  # As of the last change set that has been judged.
        self.rewritten = set()  # The activities that Timetabler has emitted of its own accord.
        self.displacements = Displacements(self.ask)

    def ask(self, query, **values):
        with connection.cursor() as cursor:
            cursor.execute(query, {"scope": self.scope_id, **values})
            return cursor.fetchall()

    def rows(self, query):
        return sorted(self._plain(Row(*row)) for row in self.ask(query))

    def spread(self, rows, plan=PARTS):
        """Give a row for each room named and for each part beneath it, once for its owner."""
        parts = dict(self.ask(plan))
        spots = (row._replace(resource=spot) for row in rows for spot in floor_of(row.resource, parts))
        return sorted(set(map(self._plain, spots)))

    def timetable(self):
        return self.rows(TIMETABLE)

    def overlaps(self, rows):
        return [
            (a, b)
            for a, b in combinations(rows, 2)
            if a.resource == b.resource
            and a.resource not in self.non_exclusive
            and max(a.start, b.start) < min(a.end, b.end)
            and not (a.share_key and a.share_key == b.share_key)
        ]

    def check_safe(self):
        """What holds at every moment. A mirror may lag, so its rows are matched to claims only at rest."""
        timetable, occupancy = (
            self.spread(self.timetable()),
            self.rows(f"{OCCUPANCY} AND status = 'confirmed'"),
        )
        for name, rows in (
            ("the timetable", timetable),
            ("confirmed occupancy", self.spread(occupancy, MIRRORED_PARTS)),
            ("confirmed claims", self.rows(f"{CLAIMS} AND hold_id IS NULL")),
        ):
            assert not self.overlaps(rows), f"Overlap in {name}: {self.overlaps(rows)}"
        unclaimed = set(timetable) - set(self.rows(CLAIMS))
        assert not unclaimed, f"Allocations with no claim: {unclaimed}"
        self._check_new_change_sets()

    def check_at_rest(self, alerts=()):
        """What holds once everything has been delivered and settled."""
        alerts = {*alerts, "booking_rejected"}
        if self.ask(MADE_AGAIN):
            assert ("alert", "room_listed_twice") in self.ask(UNFINISHED), "A merged room is back, unnoticed"
            alerts.add("room_listed_twice")
        unfinished = set(self.ask(UNFINISHED)) - {("alert", name) for name in alerts}
        assert not unfinished, f"Unfinished: {unfinished}"
        assert not self.ask(UNTOLD), f"Not one alert for each request turned down: {self.ask(UNTOLD)}"
        assert not self.ask(MISREPORTED), f"Misreported: {self.ask(MISREPORTED)}"
        timetable = self.timetable()
        floor = self.spread(timetable)
        assert not self.overlaps(floor), f"Overlap in the timetable: {self.overlaps(floor)}"
        assert sorted(self.ask(MIRRORED_CATALOGUE)) == sorted(self.ask(CATALOGUE)), "The catalogues differ"
        for name, query, expected in (
            ("Claims", CLAIMS, floor),
            ("Mirrors", MIRRORS, timetable),
            ("Occupancy", OCCUPANCY, timetable),
            ("Confirmed occupancy", f"{OCCUPANCY} AND status = 'confirmed'", timetable),
            ("Occurrences", BOOKED, [row for row in timetable if row.owner.startswith("booking:")]),
        ):
            assert self.rows(query) == expected, f"{name}: {self.rows(query)}, but Timetabler has {expected}"
        self.displacements.check_at_rest()
        for key, status, in_timetable in self.ask(STATUSES):
            allowed = ["confirmed"] if in_timetable else ["cancelled", "rejected"]
            assert status in allowed, f"Booking {key} is {status}, and should be one of {allowed}"

    def _check_new_change_sets(self):
        for sequence, payload in self.ask(CHANGE_SETS, after=self.sequence):
            envelope = json.loads(bytes(payload))
            changed = {f"{m['aggregate_type']}:{m['aggregate_id']}": m["state"] for m in envelope["members"]}
            found = trespasses(self.states, changed)
            assert not found, f"New time in a closure, in change set {sequence}: {found}"
            self.displacements.check(envelope, self.states, self.states | changed)
            self.states, self.sequence = self.states | changed, sequence
            _check_changed_dates(self.states)
            if envelope["origin"] != "booking":
                self.rewritten |= changed.keys()

    def _plain(self, row):
        """A share key means nothing in a place that anyone may share, so it is left out there."""
        return row._replace(share_key="") if row.resource in self.non_exclusive else row


def _check_changed_dates(states):
    """After every change set, a class meets at most once for each of its dates. No hour is near midnight."""
    activities = {key: state for key, state in states.items() if state and key.startswith("activity:")}
    replaced = [tuple(each.values()) for state in activities.values() if (each := state.get("replaces"))]
    assert len(set(replaced)) == len(replaced), f"A date is replaced twice: {replaced}"
    for id, day in replaced:
        assert day in activities.get(f"activity:{id}", {}).get("skip", ()), (
            f"A stray changed date: {id}, {day}"
        )
    for key, state in activities.items():
        held = {period["start"][:10] for period in state["occurrences"]}
        assert held.isdisjoint(state.get("skip", ())), f"A skipped date is held: {key}"
