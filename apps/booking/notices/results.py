"""How one try to send a message ended."""

import socket
import ssl
from typing import NamedTuple

from apps.booking.notices.models import Message

MAX_CAUSES = 10
# The first that matches is taken. An error's own text is never kept, since it may quote an address.
CONNECTION_FAULTS = (
    (ssl.SSLCertVerificationError, "has a certificate that is not trusted"),
    (ssl.SSLError, "did not agree on encryption"),
    (socket.gaierror, "has a host name that could not be found"),
    (TimeoutError, "did not answer in time"),
    (ConnectionRefusedError, "refused the connection"),
)


class Result(NamedTuple):
    """`state` is the message's next, and is `waiting` if another try may help."""

    state: Message.State
    words: str


def unreached(receiver: str, error: BaseException) -> Result:
    """Say why a connection failed, from the first cause of an error that is known."""
    cause: BaseException | None = error
    for _ in range(MAX_CAUSES):
        if fault := next((words for kind, words in CONNECTION_FAULTS if isinstance(cause, kind)), None):
            return Result(Message.State.WAITING, f"{receiver} {fault}.")
        cause = cause and (cause.__cause__ or cause.__context__)
    return Result(Message.State.WAITING, f"{receiver} could not be reached, or gave no proper answer.")
