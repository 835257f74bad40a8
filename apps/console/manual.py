"""The manual, served by the console, so that a runbook opens on a site that can reach nothing else."""

import functools
import itertools
import posixpath
from pathlib import Path

from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.utils.text import slugify
from markdown_it import MarkdownIt

from timetabler_bridge.paths import data_dir

CHAPTERS = {"": "Guides", "how-to": "How to", "reference": "Reference"}


@functools.cache
def _pages() -> dict[str, Path]:
    folder = data_dir("docs")
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.md")}


def _title_of(page: Path) -> str:
    return page.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def manual_contents(request: HttpRequest) -> HttpResponse:
    chapters: dict[str, list[tuple[str, str]]] = {heading: [] for heading in CHAPTERS.values()}
    for name, page in sorted(_pages().items()):
        folder = posixpath.dirname(name)
        entry = (reverse("manual", args=[name]), _title_of(page))
        chapters.setdefault(CHAPTERS.get(folder, folder.capitalize()), []).append(entry)
    context = {"title": "Manual", "content_title": "Manual", "chapters": chapters.items()}
    return TemplateResponse(request, "console/contents.html", admin.site.each_context(request) | context)


def manual_page(request: HttpRequest, name: str) -> HttpResponse:
    if name not in _pages():
        if f"{name}.md" in _pages():
            return redirect("manual", f"{name}.md")
        if name.rstrip("/") in map(posixpath.dirname, _pages()):
            return redirect("manual-contents")
        raise Http404
    markdown = MarkdownIt("js-default").disable("image")  # This preset escapes HTML.
    tokens = markdown.parse(_pages()[name].read_text(encoding="utf-8"))
    for token, following in itertools.pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", slugify(following.content))
        for child in following.children or ():
            target = str(child.attrs.get("href", "")).partition("#")[0]
            if target and posixpath.normpath(posixpath.join(posixpath.dirname(name), target)) not in _pages():
                del child.attrs["href"]  # It leads out of the manual, so only its words are kept.
    text = mark_safe(markdown.renderer.render(tokens, markdown.options, {}))
    context = admin.site.each_context(request) | {"title": tokens[1].content, "text": text}
    return TemplateResponse(request, "console/manual.html", context)
