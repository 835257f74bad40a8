"""No office screen, including any added later, speaks in ids, codes or the words of the API."""

import html
import re

from django.utils.html import strip_tags

from apps.booking.admin.pages import PAGES
from apps.core.admin.display import page_of
from apps.core.admin.screens import OFFICE_SECTIONS
from tests.admin.screens import SCREENS, rows_of
from tests.factories import furnish

FIELDS = {"end_date", "share_key"}  # What somebody types to say which column holds them.
JARGON = re.compile(
    r"""\[[a-z_]+\] | \b(?:location|staff|local|activity|booking|term):\S+ | (?i:\brrule\b) | FREQ=\S+
    | :\d\d:\d\d\ UTC
    | \{\s*["'] | \[["'] | Expected\ ` | \d\dT\d\d:\d\d | (?<!\S)--[a-z][\w-]+ | \b[a-z]+_[a-z_]+\b""",
    re.VERBOSE,
)


def jargon_in(reply):
    content = reply.text.partition('id="content"')[2]
    shown = re.sub(
        r"<(script|style)\b.*?</\1>|<span[^>]*material-symbols.*?</span>", "", content, flags=re.DOTALL
    )
    return set(JARGON.findall(html.unescape(strip_tags("<div " + shown.replace("<", " <"))))) - FIELDS


def test_every_office_page_and_form_is_in_plain_words(clerk, make_scope):
    scope = furnish(make_scope())
    pages = [f"/admin/{name}/?scope={scope.key}&day=2027-02-01" for name in PAGES]
    for screen in SCREENS:
        if screen.section in OFFICE_SECTIONS:
            pages += [screen.url("changelist"), *(screen.url(a.name) for a in screen.operations if a.on_list)]
            for row in rows_of(screen, scope):
                pages += [
                    page_of(row),
                    *(screen.url(a.name, row.pk) for a in screen.operations if not a.on_list),
                ]
    found = {page: words for page in pages if (words := jargon_in(clerk.get(page)))}
    assert not found, "\n".join(f"{page}: {words}" for page, words in found.items())
    assert jargon_in(clerk.get("/admin/booking/mirror/")), "The same search does find it among the records."
