"""A search finds a row by the words that its list shows, and an alert leads to what it names."""

from apps.booking.models import Booking
from apps.core.admin.display import page_of
from apps.core.alerts import raise_alert
from apps.core.models import Alert, HeldRecord, Side
from apps.ledger.models import Reservation
from apps.reconciliation.models import Run
from tests.admin.people import make_user, signed_in
from tests.admin.screens import SCREENS
from tests.factories import furnish
from tests.support import change_sets


def test_a_search_finds_what_the_list_shows(root, scope):
    def found(screen, words):
        return [str(row) for row in root.get(f"/admin/{screen}/", {"q": words}).context["cl"].result_list]

    furnish(scope)
    assert (
        found("core/auditentry", "replay.request")
        == found("core/auditentry", "Replay")
        == ["replay.request 1"]
    )
    assert set(found("core/auditentry", "key.create client")) == {"key.create client"}
    assert found("reconciliation/finding", "staff:Algebra") == ["staff:Algebra"]
    assert found("booking/mirror", "location:Algebra") == ["location:Algebra"]
    assert found("booking/booking", "local:van") == ["Algebra"]
    assert found("outbox/changeset", "KafkaTimeout") == ["Change set 1"]
    assert len(found("core/heldrecord", HeldRecord.objects.get(consumer="adapter").reason)) == 1
    for screen in SCREENS:
        if screen.search_fields:
            assert found(screen.opts.label_lower.replace(".", "/"), "absent") == []


def test_an_alert_leads_to_what_it_names_in_its_own_scope(root, make_scope):
    scope, _ = furnish(make_scope()), furnish(make_scope())
    booking, hold, run = (model.objects.get(scope=scope) for model in (Booking, Reservation, Run))
    change_set, held = change_sets(scope).get(), HeldRecord.objects.get(scope=scope, consumer="adapter")
    names = {"booking_id": booking.key, "reservation_id": hold.key, "run": run.pk, "record": held.pk}
    raise_alert(scope, Side.BOOKING, "of_this_test", **names, **change_set.ids)
    alert = page_of(Alert.objects.get(name="of_this_test"))

    def addresses(client):
        return {address for _, address in client.get(alert).context["buttons"]}

    assert addresses(root) > set(map(page_of, (booking, hold, run, change_set, held)))
    booker = make_user("core.view_alert", "booking.view_booking", scopes=[scope])
    assert addresses(signed_in(booker)) == {page_of(booking)}

    raise_alert(
        scope, Side.BOOKING, "of_a_date", f"booking:{booking.key}/2027-02-01", explanation="<b>Why</b>"
    )
    alert = page_of(Alert.objects.get(name="of_a_date"))
    assert addresses(signed_in(booker)) == {page_of(booking)}
    assert "&lt;b&gt;Why" in root.get(alert).text
