from typing import Any

from django.apps import AppConfig
from django.contrib import admin
from django.db.models.signals import post_migrate


class AccessConfig(AppConfig):
    name = "apps.core.access"

    def ready(self) -> None:
        post_migrate.connect(create_action_permissions, sender=self)


def create_action_permissions(**_: Any) -> None:
    """Give each action of each screen a permission, as Django does for adding and changing."""
    from django.contrib.auth.models import Permission
    from django.contrib.contenttypes.models import ContentType

    for model, screen in admin.site._registry.items():
        for action in getattr(screen, "operations", ()):
            Permission.objects.get_or_create(
                content_type=ContentType.objects.get_for_model(model, for_concrete_model=False),
                codename=action.codename(model),
                defaults={"name": f"Can {action.label[0].lower()}{action.label[1:]}"},
            )
