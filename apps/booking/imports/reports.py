"""What an import of bookings did, or would do. It never holds an organiser's name or address."""

from msgspec import Struct


class Refusal(Struct):
    """`row` is a table's row or a calendar's event. `dates` is empty if they could not be read."""

    row: str
    title: str
    code: str
    cause: str
    dates: list[str] = []

    def __str__(self) -> str:
        return f"{self.row}{f' ({self.title})' if self.title not in self.row else ''}: {self.cause}"


class Accepted(Struct):
    """One new booking, in words."""

    row: str
    title: str
    where: str
    when: str
    waits: bool

    def __str__(self) -> str:
        return f"{self.row}: {self.title} in {self.where}, {self.when}{' (waits)' * self.waits}"


class Report(Struct):
    """`created` counts bookings, and `waiting` those of them that are not placed yet.

    `unchanged` counts the rows that an earlier import brought in.
    """

    created: int = 0
    waiting: int = 0
    dates: int = 0
    unchanged: int = 0
    refused: list[Refusal] = []
    warnings: list[str] = []
    bookings: list[Accepted] = []
