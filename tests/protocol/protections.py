"""Each of these takes one protection out of the product, given pytest's `monkeypatch`."""

from unittest import mock

from timetabler_bridge.claims import claim_request
from timetabler_bridge.floor_plans import FloorPlan


def claims_stop_at_the_room_named(patch):
    def named_only(resources, periods, share_key, plan):
        return claim_request(resources, periods, share_key, FloorPlan(non_exclusive=plan.non_exclusive))

    patch.setattr("timetabler_bridge.claims.claim_request", named_only)


def new_parts_reserve_nothing(patch):
    patch.setattr("apps.timetable.write.changes.redivided_activities", lambda *_: {})


def any_claims_will_do(patch):
    patch.setattr("apps.timetable.write.fencing_tokens.wishes_digest", lambda _: mock.ANY)


def commands_ignore_closures(patch):
    patch.setattr("apps.timetable.booking_commands.write.refuse_closed_time", lambda *_: None)


def writes_ignore_closures(patch):
    patch.setattr("apps.timetable.write.changes.refuse_closed_time", lambda *_: None)
