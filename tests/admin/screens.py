"""The console's screens, for tests that walk them all."""

import html
import re

from django.contrib import admin
from django.utils.html import strip_tags

from apps.core.admin.screens import Screen

SCREENS = [screen for screen in admin.site._registry.values() if isinstance(screen, Screen)]


def name_of(screen):
    return screen.opts.label_lower


def rows_of(screen, scope):
    return screen.model.objects.filter(**{screen.scope_path or "pk": scope.pk}).order_by("pk")


def hidden_inputs(response):
    """What a browser would send of a page's main form, before anything is typed."""
    main = response.text.partition('id="content"')[2] or response.text
    found = re.findall(r'<input type="hidden" name="([\w-]+)" value="([^"]*)"', main)
    return {name: html.unescape(value) for name, value in found}


def words_of(response):
    return " ".join(html.unescape(strip_tags(response.text)).split())
