"""Reading a snapshot from Timetabler. One that ends without an error was whole."""

from collections.abc import Iterator

from apps.core.errors import BridgeError
from apps.core.models import Scope
from apps.core.ports import timetabler
from apps.reconciliation.comparison import Fact
from timetabler_bridge.wire import BadEnvelope, canonical_json, open_envelope


class BadSnapshot(BridgeError):
    """Timetabler's snapshot failed a check, so nothing was changed."""

    code = "bad_snapshot"
    status = 502

    def __init__(self, fault: str) -> None:
        message = f"Timetabler's snapshot failed a check ({fault}), so nothing was changed."
        super().__init__(message, fault=fault)


def facts_at(scope: Scope, watermark: int) -> Iterator[Fact]:
    after: int | None = 0
    sequence = 0
    while after is not None:
        page = timetabler().snapshot(scope.key, watermark=watermark, after=after)
        if page.watermark != watermark or (page.next_after is not None and page.next_after <= after):
            raise BadSnapshot("wrong_page")
        for envelope in page.envelopes:
            try:
                open_envelope(canonical_json(envelope), scope_key=scope.key, live=False)
            except BadEnvelope as fault:
                raise BadSnapshot(fault.code) from None
            if not sequence < envelope.source_sequence <= watermark:
                raise BadSnapshot("out_of_order")
            sequence = envelope.source_sequence
            yield from (Fact(str(member.key), sequence, member) for member in envelope.members)
        after = page.next_after
    # Nothing can have superseded the change set at the watermark, so a whole snapshot ends with it.
    if sequence != watermark:
        raise BadSnapshot("cut_short")
