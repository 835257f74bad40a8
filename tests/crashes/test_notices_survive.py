"""On a split stack, real processes are killed between a change and its notice, and as it is being sent."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.browser.proxy import running
from tests.live import LiveScope
from tests.mail import text_of
from tests.notices.tools import Receiver, for_chess
from tests.support import eventually

LEASES_RUN_OUT = "UPDATE booking_message SET due_at = now() WHERE scope_id = %(scope)s RETURNING id"
STATES = "SELECT state FROM booking_message WHERE scope_id = %(scope)s ORDER BY id"


def test_kill_9_loses_no_notice(split_stack, mailbox):
    stack, day = split_stack, (datetime.now(UTC) + timedelta(days=7)).date()
    with closing(LiveScope(stack)) as live, running(Receiver()) as receiver:
        receiver.secret = stack.manage_json("create_webhook", receiver.url, "--scope", live.key)["secret"]
        receiver.answer = lambda hook: (receiver.released.wait(90), hook.reply(204))
        stack.halt("booking-worker")
        live.booking.put("resources/den", json={"name": "Den"})
        live.booking.put("bookings/b", json=for_chess("local:den", at=(f"{day}T09:00", f"{day}T10:00")))
        stack.kill("booking-web")
        assert live.rows("booking", STATES) == [("waiting",), ("waiting",)]

        stack.override("booking-worker", {"BRIDGE_EMAIL_URL": mailbox.url})
        try:
            stack.start("booking-worker")
            eventually(lambda: receiver.posts and ("delivered",) in live.rows("booking", STATES))
        finally:
            stack.override("booking-worker", {})
            stack.halt("booking-worker")  # The receiver has yet to answer.
            receiver.released.set()
        live.rows("booking", LEASES_RUN_OUT)
        stack.start("booking-worker")
        eventually(lambda: live.rows("booking", STATES) == [("delivered",), ("delivered",)])

    assert [event["type"] for event in receiver.verified()] == ["booking.confirmed"] * 2
    assert len({headers["webhook-id"] for headers, _ in receiver.posts}) == 1
    [mail] = mailbox.received
    assert f"{stack.booking_url}/book/" in text_of(mail)
