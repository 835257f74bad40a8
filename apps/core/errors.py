"""Expected refusals. Each has a code that never changes; its details hold ids, never payloads."""

from typing import ClassVar


class BridgeError(Exception):
    """The request was refused."""

    code: ClassVar[str]
    status: ClassVar[int] = 409

    def __init__(self, message: str = "", **details: object) -> None:
        super().__init__(message or self.title())
        self.details = details

    @classmethod
    def title(cls) -> str:
        return (cls.__doc__ or cls.code).splitlines()[0]


class Invalid(BridgeError):
    """The request is not valid."""

    code = "invalid"
    status = 400

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}", field=field)
        self.field = field
        self.message = message


class NotFound(BridgeError):
    """There is no such thing in this scope."""

    code = "not_found"
    status = 404


class TooLarge(BridgeError):
    """The request is over a size limit."""

    code = "too_large"
    status = 413


class NotAllowedNow(BridgeError):
    """The scope's present state does not allow this."""

    code = "not_allowed_now"


class RequestIdReused(BridgeError):
    """This request id has been used for other content."""

    code = "request_id_reused"


class ResourceConflict(BridgeError):
    """A resource is taken for some of that time."""

    code = "resource_conflict"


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
