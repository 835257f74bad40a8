"""The base of every refusal, and the two that reading input raises. `apps.core.errors` has the rest."""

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


class TooLarge(BridgeError):
    """The request is over a size limit."""

    code = "too_large"
    status = 413
