from celery import shared_task


@shared_task(name="apps.booking.tasks.sweep_messages")
def sweep_messages() -> None:
    from apps.booking.notices.sending import start_sending  # Only the default worker needs its libraries.

    start_sending()
