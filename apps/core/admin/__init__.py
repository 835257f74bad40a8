"""The console's shared mechanism (`screens`, `actions`), and the screens of the core's own models."""

from apps.core.admin import operations, setup, users

__all__ = ["operations", "setup", "users"]
