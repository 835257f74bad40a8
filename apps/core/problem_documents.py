"""A refusal as the API and the commands give it: RFC 9457 problem details, with a stable `code`."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from apps.core.errors import BridgeError


class Problem(msgspec.Struct):
    """A refusal. Programs act on `code`; some codes add fields, such as `field` or `conflicts`."""

    title: str
    status: int
    code: str
    detail: str


def problem_document(status: int, code: str, detail: str, details: Mapping[str, object]) -> dict[str, object]:
    return {**details, **msgspec.structs.asdict(Problem(HTTPStatus(status).phrase, status, code, detail))}


def problem_of(error: BridgeError) -> dict[str, object]:
    return problem_document(error.status, error.code, str(error), error.details)
