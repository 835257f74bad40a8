"""These run on the default queue, since a stopped publisher is one of the things that they report."""

from celery import shared_task
from django.utils import timezone

from apps.console.monitoring.confirmations import check_confirmations
from apps.console.monitoring.watches import check_adapters, check_outbox_lag


@shared_task(name="apps.console.tasks.watch_outbox")
def watch_outbox() -> None:
    check_outbox_lag(now=timezone.now())


@shared_task(name="apps.console.tasks.watch_adapters")
def watch_adapters() -> None:
    check_adapters(now=timezone.now())


@shared_task(name="apps.console.tasks.watch_confirmations")
def watch_confirmations() -> None:
    check_confirmations(now=timezone.now())
