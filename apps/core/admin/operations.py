"""Alerts, held records, flags and the audit log."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join
from unfold.widgets import UnfoldAdminSelectWidget

from apps.core.admin.actions import Call, ReasonForm, action, attachment
from apps.core.admin.display import Queue, Table, badge_column, link, page_of, runbook_of
from apps.core.admin.screens import Screen
from apps.core.alerts import close_alert
from apps.core.consumers.parked_records import dismiss_record, export_record, retry_record
from apps.core.flags import PUBLISHING_SWITCHES, SWITCHES, is_unpublished, set_flags
from apps.core.models import Alert, AuditEntry, Flags, HeldRecord
from timetabler_bridge.references import occurrence_of

SHOWN_ABOVE = ("scope", "explanation", "runbook")


def _readable(value: object) -> object:
    return format_html_join("", "<p>{}</p>", zip(value)) if isinstance(value, list) else value


@admin.register(Alert)
class AlertScreen(Screen):
    section, icon = "Operations", "notifications"
    queues = [Queue("Open alerts", "notifications_active", {"resolved_at__isnull": True})]
    list_display = ("name", badge_column("severity"), "scope", "side", "subject", "opened_at", "resolved_at")
    list_filter = ("severity", "name")
    search_fields = ("name", "subject", "details")
    fields = (*list_display[:1], "runbook", "severity", *list_display[2:])

    def runbook(self, alert: Alert) -> str:
        return link(runbook_of(alert.name), "What to do")

    def notices(self, row: Alert) -> list[str]:
        return [row.details["explanation"]] if "explanation" in row.details else []

    def tables(self, row: Alert) -> list[Table]:
        details = sorted(item for item in row.details.items() if item[0] not in SHOWN_ABOVE)
        rows = ((name.replace("_", " ").capitalize(), _readable(value)) for name, value in details)
        return [Table("Details", ["Detail", "Value"], rows)] if details else []

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        return [*(self._named_rows(request, row) if row else ()), *super().buttons(request, row)]

    def _named_rows(self, request: HttpRequest, alert: Alert) -> Iterator[tuple[str, str]]:
        """A button for each thing that the alert names, and that this user may open."""
        names = dict(alert.details)
        if occurrence := occurrence_of(alert.subject):
            names.setdefault("booking_id", occurrence[0])
        for screen in self.admin_site._registry.values():
            for detail, field in getattr(screen, "named_by", {}).items():
                if names.get(detail) is not None and screen.has_view_permission(request):
                    named = {screen.scope_path: alert.scope, field: names[detail]}
                    if row := screen.get_queryset(request).filter(**named).first():
                        yield f"Open the {screen.opts.verbose_name}", page_of(row)

    @action("Resolve", offered=lambda alert: alert.resolved_at is None)
    def resolve(self, call: Call) -> str:
        """Closes the alert. It does not fix the cause: follow the runbook first."""
        close_alert(alert=call.row, by=call.by)
        return "The alert is resolved."


def _is_quarantined(held: HeldRecord) -> bool:
    return held.state == HeldRecord.State.QUARANTINED


@admin.register(HeldRecord)
class HeldRecordScreen(Screen):
    section, icon = "Operations", "pause_circle"
    named_by = {"record": "pk"}
    queues = [Queue("Quarantine", "block", {"state__exact": HeldRecord.State.QUARANTINED})]
    list_display = ("id", badge_column("state"), "scope", "consumer", "sequence", "reason", "size", "held_at")
    list_filter = ("state", "consumer")
    search_fields = ("=id", "=sequence", "reason")

    @action("Retry", offered=_is_quarantined)
    def retry(self, call: Call) -> str:
        """Puts the record back in line. If it is still bad, it returns to quarantine."""
        retry_record(record_id=call.row.pk, by=call.by)
        return "The record is back in line."

    @action("Dismiss", offered=_is_quarantined)
    def dismiss(self, call: Call) -> str:
        """Gives up on the record. Its bytes are kept, and it is never applied."""
        dismiss_record(record_id=call.row.pk, by=call.by)
        return "The record is dismissed."

    @action("Download the bytes")
    def download(self, call: Call) -> HttpResponse:
        """Saves the record exactly as Kafka gave it. It may hold personal data."""
        return attachment(export_record(held=call.row, by=call.by), f"record-{call.row.pk}.bin")


class SwitchForm(ReasonForm):
    """One switch at a time, so that a page left open cannot undo what somebody else has set since."""

    switch = forms.ChoiceField(label="Flag", widget=UnfoldAdminSelectWidget)
    value = forms.ChoiceField(choices={"": "", "on": "On", "off": "Off"}, widget=UnfoldAdminSelectWidget)

    def prepare(self, user: User, row: Flags) -> None:
        self.fields["switch"].choices = [  # type: ignore[attr-defined]
            (name, f"{name} (now {'on' if getattr(row, name) else 'off'})") for name in SWITCHES[row.side]
        ]


@admin.register(Flags)
class FlagsScreen(Screen):
    section, icon = "Operations", "toggle_on"
    ordering = ("scope__key", "-side")
    list_display = ("scope", "side", badge_column("mode"), "turned_on", "turned_off")

    def turned_on(self, flags: Flags) -> list[str]:
        return [name for name in SWITCHES[flags.side] if getattr(flags, name)]

    def turned_off(self, flags: Flags) -> list[str]:
        return [name for name in SWITCHES[flags.side] if not getattr(flags, name)]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["scope", "side", "mode", *(SWITCHES[obj.side] if obj else ())]

    @action("Set a flag", form=SwitchForm)
    def set(self, call: Call) -> str:
        """Applies at once, in every process, as soon as the writes in flight have ended."""
        switch, value = call.values["switch"], call.values["value"]
        set_flags(scope=call.row.scope, side=call.row.side, by=call.by, **{switch: value == "on"})
        return f"The flag {switch} is {value}."

    @action("Start publishing", offered=is_unpublished)
    def publish(self, call: Call) -> str:
        """Turns capture, publication and activation_approved on. Timetabler's changes so far, and all later
        ones, then go to Kafka and on to Resource Booking. Its rooms still cannot be booked before cutover.
        """
        switches = dict.fromkeys(PUBLISHING_SWITCHES, True)
        set_flags(scope=call.row.scope, side=call.row.side, by=call.by, **switches)
        return "Publishing is on."


@admin.register(AuditEntry)
class AuditScreen(Screen):
    section, icon = "Operations", "history"
    bulky = ("details",)
    list_display = ("at", "action", "subject", "scope", "side", "actor", "reason")
    list_filter = ("side", "action")
    search_fields = ("action", "subject", "actor", "reason", "=correlation_id")
    search_help_text = "Action, subject, actor, reason or correlation id"
