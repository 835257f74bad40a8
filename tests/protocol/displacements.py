"""When a booking's date may be displaced, and what must follow, worked out with nothing of the product."""

from collections import Counter

from tests.protocol.floor import FIELDS, floor_of, minutes_of

UNDECIDED = """
    SELECT key FROM ledger_reservation
    WHERE scope_id = %(scope)s AND origin = 'booking' AND %(owner)s = ANY(owners)
        AND fencing_token < %(token)s AND key NOT IN (SELECT reservation_id FROM timetable_reservationreceipt)
"""
SEEN_TOKEN = """
    SELECT (date ->> 'seen_token')::bigint FROM outbox_changeset,
        jsonb_array_elements(convert_from(payload, 'UTF8')::jsonb #> '{members,0,state,occurrences}') date
    WHERE scope_id = %(scope)s AND side = 'booking' AND request_id = %(request)s AND date ->> 'day' = %(day)s
"""
MARKED = """
    SELECT 'booking:' || key || '/' || day, taken_by FROM booking_occurrence o
    JOIN booking_booking b ON b.id = booking_id WHERE scope_id = %(scope)s AND o.reason = 'displaced'
"""
NOTICED = """
    SELECT 'booking:' || key || '/' || (date ->> 'day') FROM booking_notice
    JOIN booking_booking b ON b.id = booking_id, jsonb_array_elements(dates) date
    WHERE b.scope_id = %(scope)s AND kind = 'displaced'
"""


class Displacements:
    def __init__(self, ask):
        self.ask = ask
        self.asked_for = set()  # The ids of the requests that may displace.
        self.times, self.standing, self.tokens = Counter(), {}, {}  # Each by the date's owner.

    def check(self, envelope, before, after):
        """`before` and `after` are the states around a change set, by key."""
        for member in envelope["members"]:
            owner, token = member["aggregate_id"], member.get("fencing_token")
            if member["state"] and envelope["origin"] == "booking" and owner in self.tokens:
                [(seen,)] = self.ask(SEEN_TOKEN, request=envelope["request_id"], day=owner[-10:])
                assert seen >= self.tokens[owner], f"Revived unawares: {owner}"
            self.standing.pop(owner, None)
            if not (taker := member.get("displaced_by")):
                continue
            assert envelope["request_id"] in self.asked_for, f"Displaced unasked: {owner}"
            assert owner.startswith("booking:"), f"A class is displaced: {owner}"
            assert not taker.startswith("activity:booking:"), f"Displaced by a booking: {owner}"
            assert member["state"] is None
            assert _meet(before[f"activity:{owner}"], after[taker], after), f"Displaced needlessly: {owner}"
            assert not self.ask(UNDECIDED, owner=owner, token=token), f"Displaced while pending: {owner}"
            self.times[owner] += 1
            self.standing[owner], self.tokens[owner] = taker, token

    def check_at_rest(self):
        """A snapshot may pass over a displacement that a later change has undone, but no other."""
        assert self.standing.items() <= set(self.ask(MARKED)), f"Not shown as displaced: {self.standing}"
        noticed = Counter(owner for (owner,) in self.ask(NOTICED))
        assert Counter(self.standing.keys()) <= noticed, f"Nobody is told: {self.standing}"
        assert noticed <= self.times, f"Told too often: {noticed}"


def _meet(one, other, states):
    parts = {key: state.get("parts", ()) for key, state in states.items() if state}

    def spots(activity):
        named = (f"{kind}:{id}" for kind, field in FIELDS.items() for id in activity[field])
        floor = {spot for each in named for spot in floor_of(each, parts)}
        return {spot for spot in floor if (states.get(spot) or {}).get("exclusive", True)}

    is_shared = one["share_key"] and one["share_key"] == other["share_key"]
    at_once = minutes_of(one["occurrences"]) & minutes_of(other["occurrences"])
    return at_once and spots(one) & spots(other) and not is_shared
