from contextlib import closing

from tests.live import LiveScope
from tests.support import booking, eventually, location

AGE_THE_HOLD = """
    UPDATE ledger_reservation SET created_at = created_at - interval '1 minute'
    WHERE scope_id = %(scope)s AND state = 'held' RETURNING key
"""
ALERTS = "SELECT details FROM core_alert WHERE scope_id = %(scope)s AND name = 'confirmation_overdue'"


def test_beat_and_the_worker_open_the_alert_for_an_overdue_confirmation(split_stack):
    with closing(LiveScope(split_stack)) as live:
        live.change(location("R")).raise_for_status()
        split_stack.manage(
            "cutover", "run", "--scope", live.key, "--operator", "operator", "--reason", "A test"
        )
        split_stack.stop("commands", "web")
        assert live.booking.put("bookings/b", json=booking("location:R")).status_code == 202
        [(hold,)] = live.rows("booking", AGE_THE_HOLD)

        [(alert,)] = eventually(lambda: live.rows("booking", ALERTS))

        assert (alert["reservation_id"], alert["owners"]) == (hold, ["booking:b/2027-02-01"])
        assert (alert["receipt"], alert["last_error"]) == ("unknown", "port_unavailable")
        split_stack.start("commands", "web")
        eventually(lambda: live.booking.get("bookings/b").json()["status"] == "confirmed")
