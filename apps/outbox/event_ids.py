"""Event ids that their maker can recognise, even after a restore has made it forget them.

Half of each is random. The other half signs that half, the stream and the sequence with the secret key. So a
record that somebody else puts on a topic cannot pass for a lost change set, and pause a scope.
"""

import secrets
import uuid

from django.utils.crypto import constant_time_compare, salted_hmac


def new_event_id(scope_key: str, side: str, sequence: int) -> str:
    return _signed(uuid.UUID(bytes=secrets.token_bytes(16), version=4), scope_key, side, sequence)


def is_own_event_id(event_id: str, scope_key: str, side: str, sequence: int) -> bool:
    try:
        return constant_time_compare(event_id, _signed(uuid.UUID(event_id), scope_key, side, sequence))
    except ValueError:
        return False


def _signed(source: uuid.UUID, scope_key: str, side: str, sequence: int) -> str:
    half = source.bytes[:8]
    signature = salted_hmac("event id", f"{half.hex()} {scope_key} {side} {sequence}", algorithm="sha256")
    return str(uuid.UUID(bytes=half + signature.digest()[:8], version=4))
