"""A fault: one thing that is wrong, in words that name what to mend."""

import re
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Model
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from django.utils.timesince import timesince

WELL, ATTENTION, BLOCKED = LEVELS = ("well", "attention", "blocked")


class Remedy(NamedTuple):
    """A filtered list on a screen of the fault's side."""

    label: str
    model: type[Model]
    lookups: dict[str, object] = {}


class Fault(NamedTuple):
    """`subject` is the process, service, flag or kind of work. With no `side`, it concerns both."""

    code: str
    level: str
    text: str
    side: str = ""
    subject: str = ""
    remedy: Remedy | None = None

    @property
    def html(self) -> SafeString:
        return mark_safe(re.sub(r"`(.+?)`", r"<code>\1</code>", escape(self.text)))


def level_of(faults: list[Fault]) -> str:
    return max((fault.level for fault in faults), key=LEVELS.index, default=WELL)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 0):.0f} s"
    now = timezone.now()
    return timesince(now - timedelta(seconds=seconds), now).replace("\N{NO-BREAK SPACE}", " ")
