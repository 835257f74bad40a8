"""A report as a file that cannot be altered unnoticed."""

import hashlib
import hmac
from typing import Literal

import msgspec

from timetabler_bridge.evidence import InvalidEvidence, Report, Shape, Text
from timetabler_bridge.evidence.requirements import check_kind, check_plan

MAX_REPORT_BYTES = 4 * 1024 * 1024


class _Sealed(Shape, frozen=True):
    format_version: Literal[1]
    report: Report
    digest: Text
    signature: Text | None


def digest_of(report: Report) -> str:
    return hashlib.sha256(msgspec.json.encode(report, order="sorted")).hexdigest()


def seal_report(report: Report, *, key: str) -> bytes:
    """Give the report as a JSON file. With a key, only the key's holders can make or alter one."""
    digest = digest_of(report)
    document = msgspec.json.encode(_Sealed(1, report, digest, _sign(digest, key) if key else None))
    open_report(document, key=key)  # Never write what cannot be read back.
    return document


def open_report(document: bytes, *, key: str) -> Report:
    """Read a sealed report, and refuse one that was altered or, given a key, not signed with it."""
    if len(document) > MAX_REPORT_BYTES:
        raise InvalidEvidence(f"A report is at most {MAX_REPORT_BYTES} bytes.")
    try:
        sealed = msgspec.json.decode(document.decode("utf-8-sig"), type=_Sealed)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidEvidence(f"This is not a sealed report: {error}") from error
    report = sealed.report
    if digest_of(report) != sealed.digest:
        raise InvalidEvidence("The report was altered after it was sealed.")
    if key and not hmac.compare_digest(_sign(sealed.digest, key).encode(), (sealed.signature or "").encode()):
        raise InvalidEvidence("The report was not sealed with this site's BRIDGE_EVIDENCE_KEY.")
    check_plan(report.phase, report.plan)
    for step in report.steps:
        check_kind(step)
    return report


def _sign(digest: str, key: str) -> str:
    return hmac.new(key.encode(), digest.encode(), "sha256").hexdigest()
