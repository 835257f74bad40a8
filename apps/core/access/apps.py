from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class AccessConfig(AppConfig):
    name = "apps.core.access"

    def ready(self) -> None:
        # The signal comes once for each app with models. After the last, every view permission exists.
        last = [app for app in apps.get_app_configs() if app.models_module][-1]
        post_migrate.connect(after_migrate, sender=last)


def after_migrate(**_: Any) -> None:
    from apps.core.access.groups import install_permissions_and_groups

    install_permissions_and_groups()
