from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_save


class BookingConfig(AppConfig):
    name = "apps.booking"

    def ready(self) -> None:
        from apps.booking.accounts import follow_account

        post_save.connect(follow_account, sender=settings.AUTH_USER_MODEL)
