"""The console's screens, for tests that walk them all."""

from django.contrib import admin

from apps.core.admin.screens import Screen

SCREENS = [screen for screen in admin.site._registry.values() if isinstance(screen, Screen)]


def name_of(screen):
    return screen.opts.label_lower


def rows_of(screen, scope):
    return screen.model.objects.filter(**{screen.scope_path or "pk": scope.pk}).order_by("pk")
