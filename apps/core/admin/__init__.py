"""The base of every console screen (`screens`, `actions`), and the screens of the core's own models."""

from apps.core.admin import operations, setup, users  # noqa: F401 - registers the screens
