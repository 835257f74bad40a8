"""Signed webhooks: what they carry, how they are retried, and where they may not go."""

import re

import pytest
import standardwebhooks
from django.contrib.auth.models import Permission
from django.core.management import CommandError

from apps.booking.notices import sending, webhooks
from apps.booking.notices.destinations import Guard
from apps.booking.notices.models import Message, Webhook
from apps.core.admin.display import page_of
from apps.core.db.sql import run_sql
from apps.core.errors import Invalid
from apps.core.models import AuditEntry
from tests.admin.people import make_user, signed_in
from tests.admin.screens import words_of
from tests.browser.proxy import running
from tests.browser.tools import SITE
from tests.enforcing import pump
from tests.notices.tools import Receiver, alerts, for_chess, results, time_passes
from tests.shared_bookings.tools import WEEKLY, hour
from tests.support import OPERATOR, activity, booking, deliver, displace, eventually, manage, stored_rows

CONFIRMED, CHANGED = ("booking.confirmed", "confirmed"), ("booking.changed", "changed")


def test_a_bookings_life_is_posted_in_order_and_signed(rooms, scope, api, receiver):
    receiver.secret = manage("create_webhook", receiver.url, "--scope", scope.key)["secret"]
    receiver.webhook = Webhook.objects.get()
    api.put("bookings/b", for_chess("location:R", rrule=WEEKLY))
    assert receiver.collect() == []  # It is only pending.
    api.put("bookings/b", for_chess("location:S", rrule=WEEKLY, version=2))
    pump(scope)
    displace(scope, activity("A", "S"))
    deliver(scope)
    api.delete("bookings/b/occurrences/2027-02-08", version=4)
    api.delete("bookings/b", version=5)
    pump(scope)

    assert receiver.collect() == [
        CONFIRMED,
        CHANGED,
        ("booking.displaced", "displaced"),
        ("booking.changed", "cancelled"),
        ("booking.cancelled", "cancelled"),
    ]
    times = {"start": "2027-02-01T09:00:00Z", "end": "2027-02-01T10:00:00Z"}
    assert receiver.verified()[2]["data"] == {
        "id": "b",
        "scope": scope.key,
        "version": 3,
        "cause": "displaced",
        "reason": None,
        "occurrences": [{"id": "2027-02-01", "holds": False, "resources": ["location:S"], **times}],
    }
    assert not re.search("[Cc]hess", str(receiver.posts))
    headers, body = receiver.posts[0]
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(receiver.secret).verify(body.replace(b'"b"', b'"c"'), dict(headers))


def test_another_scopes_bookings_are_not_posted(rooms, api, make_scope, receiver):
    receiver.follow(make_scope())
    api.put("bookings/b", booking("local:den"))
    assert (receiver.collect(), results()) == ([], [])


def test_a_failure_holds_up_its_own_booking_and_no_other(rooms, scope, api, receiver):
    receiver.follow(scope).statuses = [500]
    api.put("bookings/b", booking("local:den"))
    api.put("bookings/b", booking("local:den", at=hour(14), version=2))
    api.put("bookings/c", booking("local:nook"))
    receiver.collect()
    time_passes()
    receiver.collect()

    sent = [(event["data"]["id"], event["data"]["version"]) for event in receiver.verified()]
    assert sent == [("b", 1), ("c", 1), ("b", 1), ("b", 2)]
    ids = [headers["webhook-id"] for headers, _ in receiver.posts]
    assert (ids[0], len(set(ids))) == (ids[2], 3)


def test_retries_end_with_an_alert_and_a_replay_clears_it(rooms, scope, api, receiver, root):
    tries = len(sending.RETRY_SECONDS) + 1
    receiver.follow(scope).statuses = [503] * tries
    api.put("bookings/b", booking("local:den"))
    for done in range(tries + 2):
        assert alerts() == (["webhook_failing"] if done >= sending.FAILURES_BEFORE_ALERT else [])
        receiver.collect()
        time_passes()
    assert (len(receiver.posts), results()) == (tries, [("failed", "The receiver answered 503.")])
    waiting = {each["title"]: each["count"] for each in root.get("/admin/").context["waiting"]}
    assert waiting["Failed messages"] == 1

    page = page_of(Message.objects.get())
    root.post(page.replace("change", "replay"), {"reason": "It is back"})
    assert (receiver.collect(), alerts()) == ([CONFIRMED], [])
    log = words_of(root.get(page)).partition("Tries")[2]
    assert (log.count("answered 503"), log.count("answered 204")) == (tries, 1)


def test_a_backlog_is_reported_before_any_third_try_and_revoking_gives_all_of_it_up(
    rooms, scope, api, receiver
):
    receiver.follow(scope).statuses = [503] * 3
    for start in (9, 11, 13):
        api.put(f"bookings/b{start}", booking("local:den", at=hour(start)))
    assert (len(receiver.collect()), alerts()) == (3, ["webhook_failing"])
    Message.objects.filter(notice__booking__key="b9").update(state="failed")
    webhooks.revoke_webhook(webhook=receiver.webhook, by=OPERATOR)
    assert (results(), alerts()) == ([("kept", "The webhook was revoked.")] * 3, [])


def test_a_silent_receiver_delays_no_other_nor_mail_nor_the_worker(
    transactional_db, rooms, scope, api, receiver, mailbox
):
    receiver.answer = lambda hook: (receiver.released.wait(90), hook.reply(204))
    receiver.follow(scope)
    with running(Receiver()) as other:
        other.follow(scope)
        api.put("bookings/b", for_chess("local:den"))
        threads = sending.start_sending()
        eventually(lambda: receiver.posts and [state for state, _ in results()].count("delivered") == 2)
        assert (len(other.posts), len(mailbox.received)) == (1, 1)
        assert receiver.webhook.messages.get().tried_at is None
        receiver.released.set()
        for thread in threads:
            thread.join()
    assert receiver.webhook.messages.get().state == "delivered"


def test_a_sender_that_has_lost_its_lease_records_nothing(rooms, scope, api, receiver, monkeypatch):
    def frozen(message):
        """Its lease runs out, and another process delivers the message. Then it wakes, and fails."""
        monkeypatch.setattr(sending, "post", webhooks.post)
        assert receiver.collect() == []
        time_passes()
        assert receiver.collect() == [CONFIRMED]
        receiver.statuses = [500]
        return webhooks.post(message)

    receiver.follow(scope)
    api.put("bookings/b", booking("local:den"))
    monkeypatch.setattr(sending, "post", frozen)
    receiver.collect()
    assert (len(receiver.posts), results()) == (2, [("delivered", "The receiver answered 204.")])


def test_only_a_superuser_sets_one_up_and_the_secret_is_shown_once(rooms, scope, api, receiver, root, capfd):
    form = {"scope": scope.key, "url": f"{receiver.url}?token=hush", "reason": "For the portal"}
    anyone = make_user(scopes=[scope])
    anyone.user_permissions.set(Permission.objects.all())
    assert signed_in(anyone).post("/admin/booking/webhook/create/", form).status_code == 403

    receiver.secret = re.search(r"whsec_[^<]+", root.post("/admin/booking/webhook/create/", form).text)[0]
    receiver.webhook = Webhook.objects.get()
    api.put("bookings/b", booking("local:den"))
    assert receiver.collect() == [CONFIRMED]
    page, logged = page_of(receiver.webhook), capfd.readouterr().err
    assert receiver.secret[6:] not in f"{stored_rows()} {root.get(page).text} {logged}"
    assert (
        "hush"
        not in f"{AuditEntry.objects.values_list()} {root.get('/admin/booking/message/').text} {logged}"
    )
    assert "has this address already" in root.post("/admin/booking/webhook/create/", form).text

    api.delete("bookings/b", version=2)
    revoke = page.replace("change", "revoke")
    assert signed_in(anyone).post(revoke, {"reason": "Gone"}).status_code == 403
    root.post(revoke, {"reason": "Gone"})
    api.put("bookings/c", booking("local:den"))
    assert (receiver.collect(), results()[1:]) == ([], [("kept", "The webhook was revoked.")])


def test_a_new_secret_key_is_named_as_the_cause(rooms, scope, api, receiver, settings):
    receiver.follow(scope)
    api.put("bookings/b", booking("local:den"))
    settings.SECRET_KEY = "another"
    assert receiver.collect() == []
    assert "BRIDGE_SECRET_KEY has changed" in Message.objects.get().result


def test_a_redirect_is_not_followed(rooms, scope, api, receiver):
    with running(Receiver()) as elsewhere:
        receiver.answer = lambda hook: hook.reply(307, Location=elsewhere.url)
        receiver.follow(scope)
        api.put("bookings/b", booking("local:den"))
        receiver.collect()
    assert elsewhere.posts == []
    assert results() == [("waiting", "The receiver answered 307, a redirect, which is never followed.")]


@pytest.mark.parametrize(
    ("start", "seconds", "result"),
    [
        (b"HTTP/1.1 200 OK\r\nX-Endless: ", 0.2, ("waiting", "The receiver did not answer in time.")),
        (b"HTTP/1.1 200 OK\r\n\r\n", 90, ("delivered", "The receiver answered 200.")),
    ],
)
def test_an_endless_answer_is_cut_off(rooms, scope, api, receiver, monkeypatch, start, seconds, result):
    def trickle(hook):
        hook.wfile.write(start)
        while not receiver.released.wait(0.01):
            hook.wfile.write(b"x")

    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", seconds)
    receiver.follow(scope).answer = trickle
    api.put("bookings/b", booking("local:den"))
    receiver.collect()
    assert results() == [result]


def test_production_checks_the_address_that_it_connects_to_and_the_certificate_of_the_name(
    rooms, scope, api, settings, certified, lookups, monkeypatch, request
):
    def attempt():
        time_passes()
        webhooks._tls_context.cache_clear()
        receiver.collect()
        return Message.objects.get().result

    request.addfinalizer(webhooks._tls_context.cache_clear)
    settings.PRODUCTION = True
    with running(Receiver(certified[0])) as receiver:
        host = f"{SITE}:{receiver.server_port}"
        receiver.follow(scope, f"https://{host}/hooks")
        api.put("bookings/b", booking("local:den"))
        assert "Its address is not public" in attempt()
        settings.BRIDGE_WEBHOOK_PRIVATE_HOSTS = [SITE]
        assert "certificate that is not trusted" in attempt()
        monkeypatch.setenv("SSL_CERT_FILE", certified[1])
        assert attempt() == "The receiver answered 204."
    assert [headers["host"] for headers, _ in receiver.posts] == [host]
    assert len(lookups) == 3  # One for each try, so no second answer could differ from the one checked.


@pytest.mark.parametrize(
    "address",
    [
        *("10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::", "fe80::1", "fc00::1", "fec0::1", "ff0e::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_an_address_that_is_not_public_is_admitted_only_for_a_host_that_is_named(address):
    for is_production in (True, False):
        guard = Guard(is_production, ["Portal.example"])
        assert (guard.admits("portal.example", address), guard.admits("a.example", address)) == (True, False)


def test_a_public_address_is_admitted_and_loopback_only_outside_production():
    assert all(Guard(True).admits("a.example", each) for each in ("1.2.3.4", "2600::1", "64:ff9b::1.2.3.4"))
    for address in ("127.0.0.2", "::1", "::ffff:127.0.0.1"):
        assert [Guard(each).admits("a.example", address) for each in (True, False)] == [False, True]


@pytest.mark.parametrize(
    "url",
    [
        *("", "a.example", "http://a.example/", "ftp://a.example/", "https://", "https://a.example:99999/"),
        *("https://a.example:0/", "https://a b/", "https://a.example/\0", "https://user:secret@a.example/"),
        *("https://localhost/", "https://127.0.0.1/", "https://[::1]/", "https://10.0.0.1/", "https://xn--/"),
    ],
)
def test_production_refuses_a_bad_url_at_once(url):
    with pytest.raises(Invalid):
        Guard(True).checked(url)


def test_the_command_gives_a_refusal_and_makes_nothing(scope):
    with pytest.raises(CommandError, match="starts with https:// or http://"):
        manage("create_webhook", "hooks", "--scope", scope.key)
    assert not Webhook.objects.exists()


def test_finding_what_is_due_in_a_burst_does_not_compare_each_message_with_every_other(
    rooms, scope, api, receiver
):
    receiver.follow(scope)
    api.put("bookings/b", booking("local:den"))
    receiver.collect()
    run_sql("ANALYZE booking_message")  # The statistics now say that nothing waits.
    first, burst = Message.objects.get(), 1000
    alike = {"scope": scope, "notice": first.notice, "webhook": first.webhook}
    Message.objects.bulk_create(Message(line=str(n), **alike) for n in range(burst))
    rows_read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
    [(before,)] = run_sql(rows_read, ["booking_message"])

    assert next(sending._due(first.webhook_id))

    [(after,)] = run_sql(rows_read, ["booking_message"])
    assert 0 < after - before < 3 * burst
