"""One JSON line on standard error for each event, ours or a library's.

The text of an exception is never written, since it can quote a row, a request or a password.
"""

import logging
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict, Processor

WITHHELD = "[withheld]"
MAX_CAUSES = 5
# A library that formats its own message puts the values after a colon, or in quotes or brackets.
VALUES = re.compile(r"""(: |://|['"<{\[]).*""", re.DOTALL)

_encoder = msgspec.json.Encoder(enc_hook=str)


def configure_logs(reporters: Sequence[Processor] = ()) -> None:
    """Log warnings and worse. Each reporter sees an event after it has been made safe."""
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _describe_exception,
            *reporters,
            _write,
        ],
        logger_factory=structlog.ReturnLoggerFactory(),
    )
    set_level("WARNING")


def set_level(level: str) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(level))


class LibraryHandler(logging.Handler):
    """Passes on what a library logs: its wording and its numbers, and none of its other values."""

    def emit(self, record: logging.LogRecord) -> None:
        is_refusal = getattr(record, "status_code", 500) < 500
        if record.name == "django.request" and (is_refusal or not record.exc_info):
            return  # The middleware logs each reply, with its correlation id.
        try:
            # Django calls a wrong Host or an oversized form an error, but anyone can send one.
            if is_refusal:
                structlog.get_logger().warning("request_suspicious", check=record.name.rpartition(".")[2])
                return
            structlog.get_logger().log(
                min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL),
                "request_crashed" if record.name == "django.request" else _wording(record),
                logger=record.name,
                source=f"{record.filename}:{record.lineno}",
                exc_info=record.exc_info,
            )
        except (TypeError, ValueError, OSError):
            # `handleError` would print the very values that are being withheld.
            sys.stderr.write('{"event":"log_record_dropped","level":"warning"}\n')


def _wording(record: logging.LogRecord) -> str:
    if not isinstance(record.msg, str):
        return type(record.msg).__name__
    if not record.args:
        return VALUES.sub(WITHHELD, record.msg)
    if isinstance(record.args, Mapping):
        return record.msg % {name: _harmless(value) for name, value in record.args.items()}
    return record.msg % tuple(map(_harmless, record.args))


def _harmless(value: object) -> object:
    if isinstance(value, int | float):
        return value
    return type(value).__name__ if isinstance(value, BaseException) else WITHHELD


def _describe_exception(_logger: Any, _method: str, event: EventDict) -> EventDict:
    """Replace `exc_info` with the class and stack of the exception and of its causes, newest first."""
    given = event.pop("exc_info", None)
    error = sys.exception() if given is True else given[1] if isinstance(given, tuple) else given
    chain: list[dict[str, Any]] = []
    while isinstance(error, BaseException) and len(chain) < MAX_CAUSES:
        stack = [
            {"filename": frame.f_code.co_filename, "lineno": line, "function": frame.f_code.co_name}
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        chain.append({"type": type(error).__qualname__, "module": type(error).__module__, "stack": stack})
        error = error.__cause__ or error.__context__
    if chain:
        event["exception"] = chain
    return event


def _write(_logger: Any, _method: str, event: EventDict) -> str:
    line = _encoder.encode(event).decode()
    sys.stderr.write(f"{line}\n")
    return line
