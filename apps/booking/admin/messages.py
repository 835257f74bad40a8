"""The delivery log of mail and webhooks, and the webhooks themselves."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from apps.booking.admin.resources import BookingSideScreen
from apps.booking.notices.models import Message, Webhook
from apps.booking.notices.telling import resend_message, retry_messages
from apps.booking.notices.webhooks import create_webhook, event_of, revoke_webhook
from apps.core.admin.actions import Action, Call, ScopeForm, Secret, action, typed
from apps.core.admin.display import Queue, Table, badge_column, link, moment_column, moment_in_words, page_of
from apps.core.admin.screens import Screen
from apps.core.models import Side

State = Message.State

MAX_MESSAGES_SHOWN = 20


def messages_table(messages: list[Message]) -> Table:
    rows = ((link(page_of(each), each.receiver), each.notice, standing_of(each)) for each in messages)
    return Table("Messages", ["To", "Notice", "How it stands"], rows)


def standing_of(message: Message) -> str:
    if message.state != State.WAITING:
        said = {State.DELIVERED: "Delivered", State.FAILED: "Failed", State.KEPT: "Not sent"}
        when = f", {moment_in_words(message.tried_at, message.scope)}" if message.tried_at else ""
        return f"{said[State(message.state)]}{when}. {message.result}"
    if message.failures:
        return f"{message.result} The next try is due {moment_in_words(message.due_at, message.scope)}."
    return "It waits for the worker, after any earlier message of its booking."


class ChannelFilter(admin.SimpleListFilter):
    title, parameter_name = "sent by", "channel"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("mail", "Mail"), ("webhook", "Webhook")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(webhook__isnull=self.value() == "mail") if self.value() else queryset


@admin.register(Message)
class MessageScreen(BookingSideScreen):
    icon = "outgoing_mail"
    queues = [Queue("Failed messages", "unsubscribe", {"state__exact": State.FAILED})]
    list_display = ("notice", "receiver", badge_column("state"), "result", "tried", "scope")
    fields = ("about", "receiver", "standing", "nature", "scope")
    list_filter = ("state", ChannelFilter)
    search_fields = ("notice__booking__title", "notice__booking__key", "notice__approval__title")
    named_by = {"message_id": "pk"}
    tried = moment_column("tried_at", "Last tried")

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        return ["scope", "notice__booking", "webhook"]

    def about(self, row: Message) -> str:
        return link(page_of(row.notice), row.notice)

    @admin.display(description="how it stands")
    def standing(self, row: Message) -> str:
        return standing_of(row)

    @admin.display(description="what it is")
    def nature(self, row: Message) -> str:
        what = event_of(row.notice).type if row.webhook_id else "Mail"
        return f"{what}, with the id {row.key.hex}"

    def tables(self, row: Message) -> list[Table]:
        tries = ((moment_in_words(each.at, row.scope), each.result) for each in reversed(row.tries))
        return [Table("Tries", ["When", "Result"], tries)]

    def label(self, action: Action, row: Any) -> str:
        return action.label if not row or row.state == State.DELIVERED else "Send now"

    def offers(self, action: Action, row: Any) -> bool:
        return not row or bool(not row.webhook.revoked_at if row.webhook else settings.BRIDGE_MAIL_SERVER)

    def cautions(self, action: Action, row: Any) -> list[str]:
        later = row and Message.objects.filter(
            notice__booking=row.notice.booking_id, line=row.line, pk__gt=row.pk, state=State.DELIVERED
        )
        return ["A later message of this booking has been delivered, so this is old news."] if later else []

    @action("Replay")
    def replay(self, call: Call) -> str:
        """Sends it with the id that it always had. Mail goes to the address that is recorded now."""
        resend_message(message=call.row, by=call.by)
        return "The message is due now. Reload this page to see how it ends."

    @action("Retry all", form=ScopeForm, on_list=True)
    def retry(self, call: Call) -> str:
        """Makes all that has failed, or waits for another try, due now. Old news may then follow newer."""
        return f"Messages that are due now: {retry_messages(scope=call.values['scope'], by=call.by):,}."


class NewWebhookForm(ScopeForm):
    url = forms.CharField(
        label="Address", widget=typed("url"), help_text="Such as https://example.org/hooks."
    )


@admin.register(Webhook)
class WebhookScreen(Screen):
    section, icon, side = "Setup", "webhook", Side.BOOKING
    list_display = ("__str__", "scope", "created_at", "revoked_at")
    fields = ("url", "scope", "created_at", "revoked_at")
    search_fields = ("url",)

    def may(self, request: HttpRequest, action: Action) -> bool:
        """No permission is enough, since a webhook makes this server call any address."""
        return request.user.is_superuser and super().may(request, action)

    def require(self, request: HttpRequest, action: Action | None = None) -> None:
        if action and not request.user.is_superuser:
            raise PermissionDenied("Only a superuser may set up or revoke a webhook.")
        super().require(request, action)

    def tables(self, row: Webhook) -> list[Table]:
        latest = row.messages.select_related("scope", "notice__booking").order_by("-pk")
        return [messages_table(list(latest[:MAX_MESSAGES_SHOWN]))]

    @action("Create a webhook", form=NewWebhookForm, on_list=True)
    def create(self, call: Call) -> Secret:
        """From now on, each notice of the scope's bookings is signed and posted to this address."""
        return Secret("The secret that signs its messages", create_webhook(**call.values, by=call.by))

    @action("Revoke", offered=lambda webhook: webhook.revoked_at is None)
    def revoke(self, call: Call) -> str:
        """Nothing more is sent to it, not even what waits. Its messages stay in the log."""
        revoke_webhook(webhook=call.row, by=call.by)
        return "The webhook is revoked."
