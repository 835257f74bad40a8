"""Each of these takes one protection out of the product, given pytest's `monkeypatch`."""

from unittest import mock

from apps.booking.notices.recording import NewNotices
from apps.timetable.booking_commands.write import CommandsWrite
from apps.timetable.storage import store_states
from timetabler_bridge.claims import claim_request, claims_of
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


def pending_dates_give_way(patch):
    patch.setattr("apps.ledger.reservations._standing_firm", lambda *_: set())


def commands_may_be_blind(patch):
    patch.setattr(CommandsWrite, "_refuse_blind_edits", lambda *_: None)


def displacing_deletes_nothing(patch):
    def keep_the_displaced(scope, states, **options):
        kept = {key: state for key, state in states.items() if state or not key.id.startswith("booking:")}
        store_states(scope, kept, **options)

    patch.setattr("apps.timetable.write.pipeline.store_states", keep_the_displaced)


def share_keys_save_nobody(patch):
    def unshared(requests):
        return (claim._replace(holder=claim.owner) for claim in claims_of(requests))

    patch.setattr("apps.timetable.write.booking_activities.claims_of", unshared)


def notices_are_dropped(patch):
    patch.setattr(NewNotices, "save", lambda *_: None)


def changed_dates_stand_alone(patch):
    patch.setattr("apps.timetable.write.plan.judge_changed_dates", lambda *_: ())


def skipped_dates_are_held(patch):
    patch.setattr("apps.timetable.calendar.local_date", lambda *_: None)
