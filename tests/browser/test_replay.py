from apps.core.models import Side
from apps.outbox.publisher import publish_pending
from tests.support import change_sets, location, read_topic, write
from timetabler_bridge.kafka import SendFailed


class BrokerThatIsDown:
    def send(self, **record):
        raise SendFailed("KafkaTimeoutError")


def test_an_operator_replays_a_dead_letter(page, sign_in, scope, broker, topics, settings):
    settings.BRIDGE_PUBLISH_MAX_ATTEMPTS = 1
    write(scope, location("B1"))
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=BrokerThatIsDown())
    user = sign_in("outbox.view_changeset", "outbox.replay_changeset", scopes=[scope])

    page.get_by_role("link", name="Dead letters 1").click()
    page.get_by_role("link", name="Change set 1").click()
    page.get_by_role("link", name="Replay", exact=True).click()
    page.get_by_label("Reason").fill("The broker is <b>back</b>")
    page.get_by_role("button", name="Replay").click()
    page.get_by_text("Change set 1 will be sent again").wait_for()
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)
    page.reload()

    replay = page.get_by_role("row").filter(has_text=user.username).text_content()
    assert "acknowledged" in replay
    assert "The broker is <b>back</b>" in replay
    sent = [record.value for record in read_topic(topics["change-sets"], scope.key)]
    assert sent == [bytes(change_set.payload) for change_set in change_sets(scope)]
