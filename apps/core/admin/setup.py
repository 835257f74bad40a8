"""Scopes and their API keys."""

from django import forms
from django.contrib import admin
from unfold import widgets

from apps.core.access.models import ScopeGrant
from apps.core.admin.actions import Call, ReasonForm, ScopeForm, Secret, action, typed
from apps.core.admin.screens import Screen
from apps.core.errors import NotAllowedNow
from apps.core.flags import unpublished_note
from apps.core.keys import create_key, revoke_key
from apps.core.models import ApiKey, Right, Scope
from apps.core.scopes import create_scope


def _other_sides_key() -> forms.CharField:
    return forms.CharField(
        label="The other side's key",
        required=False,
        widget=widgets.UnfoldAdminPasswordWidget({"autocomplete": "off"}),
        help_text="On a split site, paste the key that the other side made. Otherwise leave this empty.",
    )


class NewScopeForm(ReasonForm):
    key = forms.CharField(widget=typed("text"), help_text="Such as main-campus.")
    timezone = forms.CharField(widget=typed("text"), help_text="Such as Europe/London.")
    sandbox = forms.BooleanField(
        required=False,
        widget=widgets.UnfoldBooleanWidget,
        help_text="Publishes at once, and skips the evidence gates.",
    )
    secret = _other_sides_key()


@admin.register(Scope)
class ScopeScreen(Screen):
    section, icon = "Setup", "domain"
    scope_path = ""
    ordering = search_fields = ("key",)
    list_display = ("key", "timezone", "sandbox", "created_at")

    @action("Create a scope", form=NewScopeForm, on_list=True)
    def create(self, call: Call) -> Secret:
        """A scope is one institution or campus. It comes with an API key that has every right."""
        scope, secret = create_scope(**call.values, by=call.by)
        ScopeGrant.objects.create(user=call.user, scope=scope)
        return Secret(f"The first API key of {scope}", secret, unpublished_note(scope))


class NewKeyForm(ScopeForm):
    name = forms.CharField(widget=typed("text"), help_text="The client that will use it.")
    rights = forms.MultipleChoiceField(choices=Right, widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget)
    secret = _other_sides_key()


@admin.register(ApiKey)
class ApiKeyScreen(Screen):
    section, icon = "Setup", "key"
    list_display = fields = ("name", "scope", "rights", "created_at", "revoked_at")
    search_fields = ("name",)

    @action("Create an API key", form=NewKeyForm, on_list=True)
    def create(self, call: Call) -> Secret:
        """Give each client a key of its own, with only the rights that it needs."""
        return Secret(f"The API key {call.values['name']}", create_key(**call.values, by=call.by))

    @action("Revoke", offered=lambda key: key.revoked_at is None)
    def revoke(self, call: Call) -> str:
        """The key stops working at once. On a split site, revoke it on the other side too."""
        if call.row.revoked_at:  # Its name may belong to a newer key by now.
            raise NotAllowedNow("The key is revoked already.")
        revoke_key(scope=call.row.scope, name=call.row.name, by=call.by)
        return "The key is revoked."
