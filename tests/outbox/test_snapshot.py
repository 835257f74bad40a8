import random

import msgspec
import pytest

from apps.outbox import snapshot
from tests.support import activity, change_sets, deleted, location, staff, write
from timetabler_bridge.wire import BadEnvelope, open_envelope


def pages(api, between=lambda: None, **query):
    while True:
        page = api.get("outbox/snapshot", **query).json()
        yield page
        if page["next_after"] is None:
            return
        query |= {"watermark": page["watermark"], "after": page["next_after"]}
        between()


def envelopes(api, **options):
    return [envelope for page in pages(api, **options) for envelope in page["envelopes"]]


def outline(found):
    return {e["source_sequence"]: [m["aggregate_id"] for m in e["members"]] for e in found}


def test_members_of_one_change_set_share_one_envelope_and_one_hash(api, scope):
    write(scope, location("R1"), staff("s1"), activity("A1", "R1"))

    [envelope] = envelopes(api)

    opened = open_envelope(msgspec.json.encode(envelope), scope_key=scope.key, live=False)
    assert opened.members == change_sets(scope).get().envelope().members
    assert (opened.source_sequence, opened.transaction_count) == (1, 3)


def test_an_envelope_keeps_only_the_members_still_latest_at_the_watermark(api, scope):
    write(scope, location("R1"), location("R2"), location("R3"))
    write(scope, location("R1", capacity=1))
    write(scope, deleted("location", "R2"))
    write(scope, location("R1", capacity=2))

    assert outline(envelopes(api, watermark=0)) == {}
    assert outline(envelopes(api, watermark=2)) == {1: ["R2", "R3"], 2: ["R1"]}
    first, tombstone, _ = now = envelopes(api)
    assert outline(now) == {1: ["R3"], 3: ["R2"], 4: ["R1"]}
    assert (first["complete"], first["transaction_count"]) == (True, 1)
    assert tombstone["members"][0]["event_type"] == "location.deleted"


def test_a_snapshot_has_its_own_stable_event_id_and_cannot_pass_as_live(api, scope):
    write(scope, location("R1"), location("R2"))
    [whole] = envelopes(api)
    write(scope, location("R2", capacity=1))
    part, _ = envelopes(api)

    live = change_sets(scope).first().envelope()
    assert live.event_id == live.source_transaction_id == part["source_transaction_id"]
    assert len({live.event_id, whole["event_id"], part["event_id"]}) == 3
    assert envelopes(api, watermark=1) == [whole]
    with pytest.raises(BadEnvelope, match="not_live"):
        open_envelope(msgspec.json.encode(part), scope_key=scope.key)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("watermark", value) for value in (2, -1, "soon", 1.5, 10**30)),
        *(("after", value) for value in (2, -1, 10**30)),
        *(("limit", value) for value in (0, 1001)),
    ],
)
def test_a_bad_or_future_position_is_refused(api, scope, field, value):
    write(scope, location("R1"))
    reply = api.get("outbox/snapshot", **{field: value})
    assert (reply.status_code, reply.json()["code"], reply.json()["field"]) == (400, "invalid", field)


def test_a_snapshot_needs_its_right_and_shows_only_the_keys_scope(api_for, scope, make_scope):
    write(scope, location("R1"))
    assert api_for(scope, ["timetable.read"]).get("outbox/snapshot").status_code == 403
    assert list(pages(api_for(make_scope()))) == [{"watermark": 0, "envelopes": [], "next_after": None}]


def test_a_page_is_bounded_in_bytes_but_always_moves_on(api, scope, settings):
    for number in range(4):
        write(scope, location(f"R{number}"))
    settings.BRIDGE_SNAPSHOT_PAGE_BYTES = int(change_sets(scope).first().size * 2.5)
    assert [len(page["envelopes"]) for page in pages(api)] == [2, 2]
    settings.BRIDGE_SNAPSHOT_PAGE_BYTES = 1
    assert [len(page["envelopes"]) for page in pages(api)] == [1, 1, 1, 1]


def test_a_page_scans_a_bounded_stretch_of_superseded_history(api, scope, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_SCANNED_MEMBERS", 4)
    for capacity in range(5):
        write(scope, location("R1", capacity=capacity), location("R2", capacity=capacity))
    assert [(len(page["envelopes"]), page["next_after"]) for page in pages(api)] == [
        (0, 2),
        (0, 4),
        (1, None),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_snapshot_at_any_watermark_equals_the_stream_replayed_to_it(api, scope, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(snapshot, "MAX_SCANNED_MEMBERS", chance.randint(3, 20))

    def random_write():
        keys = chance.sample([(make, id) for make in (location, staff, activity) for id in "abc"], 3)
        changes = [
            deleted(make.__name__, id) if chance.random() < 0.3 else make(id, name=f"{chance.random()}")
            for make, id in keys[: chance.randint(1, 3)]
        ]
        write(scope, *changes)

    for _ in range(12):
        random_write()
    for watermark in range(change_sets(scope).count() + 1):
        found = envelopes(api, watermark=watermark, limit=chance.randint(1, 4), between=random_write)

        opened = [open_envelope(msgspec.json.encode(e), scope_key=scope.key, live=False) for e in found]
        stream = [each.envelope() for each in change_sets(scope).filter(sequence__lte=watermark)]
        replayed = {member.key: (e.source_sequence, member) for e in stream for member in e.members}
        assert [(e.source_sequence, member) for e in opened for member in e.members] == sorted(
            replayed.values(), key=lambda pair: (pair[0], pair[1].key)
        )
        assert len({e.source_sequence for e in opened}) == len(opened)
