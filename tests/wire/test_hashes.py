"""The `rfc8785` package, which shares no code with ours, judges every hash."""

import hashlib
import json

import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.booking.models import Resource
from tests.support import activity, change_sets, deliver, location, rolled_back, term, write
from timetabler_bridge.wire import MAX_INTEGER, canonical_json, open_envelope

AWKWARD = st.sampled_from("\"\\/<&'{},% \x80\xa0é\u0301\u2028\u2029\ud7ff\ue000\ufeff\uffff😀\U0010ffff")
ids = st.text(AWKWARD | st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=20)
names = st.text(
    AWKWARD | st.sampled_from("\x01\b\t\n\f\r\x1f\x7f") | st.characters(codec="utf-8", min_codepoint=1),
    min_size=1,
)


@settings(max_examples=60)
@given(id=ids, name=names, capacity=st.none() | st.integers(0, 1_000_000))
def test_rfc8785_agrees_with_every_hash_and_the_text_arrives_intact(scope, id, name, capacity):
    pattern = {"weeks": [1, 12], "days": ["sun"], "start": "01:30", "minutes": 60}
    with rolled_back():
        write(
            scope,
            term(id, name=name, closed=["2027-03-26"]),
            location(id, name=name, capacity=capacity),
            activity(id, id, name=name, term=id, share_key=id, pattern=pattern),
            request_id=id,
        )
        document = json.loads(bytes(change_sets(scope).get().payload))
        claimed = document.pop("transaction_hash")
        assert claimed == hashlib.sha256(rfc8785.dumps(document)).hexdigest()
        deliver(scope)
        assert Resource.objects.values_list("key", "name").get() == (f"location:{id}", name)


def test_every_character_is_written_as_rfc8785_writes_it():
    text = "".join(chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF)
    value = {"text": text, "_": [MAX_INTEGER, 0, True, None], "Z": {}}

    assert canonical_json(value) == rfc8785.dumps(value)


def test_the_hash_does_not_depend_on_how_the_json_is_laid_out(scope):
    write(scope, location("é"))
    change_set = change_sets(scope).get()
    reordered = dict(reversed(json.loads(bytes(change_set.payload)).items()))

    assert (
        open_envelope(json.dumps(reordered, indent=2).encode(), scope_key=scope.key) == change_set.envelope()
    )
