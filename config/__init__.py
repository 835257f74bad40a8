"""Settings, URLs, WSGI and Celery. Loading the Celery app here binds every task to it."""

from config import startup
from config.celery import app as celery_app

__all__ = ["celery_app", "startup"]
