"""Screens that need more than their own app."""

from apps.console import cutover
from apps.console.office import bookings

__all__ = ["bookings", "cutover"]
