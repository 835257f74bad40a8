"""What Timetabler keeps of requests and reservations."""

from django.contrib import admin

from apps.core.admin.display import Table, badge, badge_column, link, page_of
from apps.core.admin.screens import Screen
from apps.core.models import Side
from apps.timetable.models import (
    EngineRequest,
    EngineResponse,
    Owner,
    Receipt,
    ReservationReceipt,
)


@admin.register(Receipt)
class ReceiptScreen(Screen):
    section, icon, side = "Delivery", "receipt_long", Side.TIMETABLER
    list_display = (
        "request_id",
        badge_column("outcome"),
        "scope",
        "source_sequence",
        "reason",
        "origin",
        "actor",
        "created_at",
    )
    list_filter = ("outcome",)
    search_fields = ("request_id", "=correlation_id", "reason", "origin", "actor")


@admin.register(ReservationReceipt)
class ReservationReceiptScreen(Screen):
    section, icon, side = "Reservations", "fact_check", Side.TIMETABLER
    list_display = (
        "reservation_id",
        badge_column("outcome"),
        "scope",
        "source_sequence",
        "reason",
        "created_at",
    )
    list_filter = ("outcome",)
    search_fields = ("reservation_id__exact", "correlation_id__exact", "reason")


@admin.register(Owner)
class MappingScreen(Screen):
    section, icon, side = "Reservations", "link", Side.TIMETABLER
    list_display = ("key", "scope", "booking_version", "fencing_token", "edited_token")
    list_filter = (("booking_version", admin.EmptyFieldListFilter),)
    search_fields = ("key",)


@admin.register(EngineRequest)
class EngineRequestScreen(Screen):
    section, icon, side = "Delivery", "manufacturing", Side.TIMETABLER
    named_by = {"request_id": "request_id"}
    list_display = ("request_id", "scope", "actor", "accepted_at", "sent_at", "attempts", "last_error")
    search_fields = ("request_id", "=correlation_id", "actor", "last_error")

    def tables(self, row: EngineRequest) -> list[Table]:
        responses = EngineResponse.objects.filter(scope=row.scope, request_id=row.request_id)
        rows = (
            (
                link(page_of(each.record), each.record.pk),
                each.record.held_at,
                badge(each.receipt.outcome if each.receipt else each.record.state),
                each.receipt and each.receipt.source_sequence,
                each.record.reason,
            )
            for each in responses.select_related("record", "receipt").defer("record__payload").order_by("pk")
        )
        return [Table("Responses", ["Record", "Received at", "Outcome", "Change set", "Fault"], rows)]
