from django.apps import AppConfig


class BookingImportsConfig(AppConfig):
    name, label, verbose_name = "apps.booking.imports", "booking_imports", "Booking"
