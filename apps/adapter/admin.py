from django.contrib import admin

from apps.adapter.models import InboxEntry
from apps.core.admin.screens import Screen
from apps.core.models import Side


@admin.register(InboxEntry)
class InboxScreen(Screen):
    section, icon, side = "Delivery", "inbox", Side.BOOKING
    list_display = ("__str__", "scope", "member_count", "captured_at", "applied_at", "apply_ms", "repeats")
    search_fields = ("=sequence", "=event_id", "=correlation_id")
