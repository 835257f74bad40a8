"""Expected refusals. Each has a code that never changes; its details hold ids, never payloads."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.errors import BridgeError as BridgeError
from timetabler_bridge.errors import Invalid as Invalid
from timetabler_bridge.errors import TooLarge as TooLarge
from timetabler_bridge.reservations import BlockingHold

T = TypeVar("T")


class NotFound(BridgeError):
    """There is no such thing in this scope."""

    code = "not_found"
    status = 404


def or_not_found(value: T | None, message: str = "") -> T:
    if value is None:
        raise NotFound(message)
    return value


class NotAllowedNow(BridgeError):
    """The scope's present state does not allow this."""

    code = "not_allowed_now"


class RequestIdReused(BridgeError):
    """This request id has been used for other content."""

    code = "request_id_reused"


class ResourceConflict(BridgeError):
    """A resource is taken for some of that time."""

    code = "resource_conflict"
    holds: Sequence[BlockingHold] = ()  # Ending these might free it. Clients are not shown them.

    def __init__(self, message: str = "", **details: object) -> None:
        super().__init__(message, **details)
        # Lists the bookings that a refused change to the timetable could displace. Only a form asks.
        self.losses: Callable[[], list[Any]] = list

    @property
    def rows(self) -> list[OccupancyRow]:
        """What is in the way. The details hold it as plain JSON once the refusal has crossed a port."""
        return msgspec.convert(self.details.get("conflicts", []), list[OccupancyRow])


class MirrorOnly(BridgeError):
    """Timetabler's resources cannot be booked here."""

    code = "mirror_only"


class Paused(BridgeError):
    """Writes to this scope are paused. Try again later."""

    code = "paused"
    status = 503


class Unavailable(BridgeError):
    """The database is busy or out of reach. The outcome is unknown; repeat the same request."""

    code = "unavailable"
    status = 503
