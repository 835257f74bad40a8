"""The forms that give out roles and scopes."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group, User
from unfold.forms import UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from apps.core.access.roles import given_by_hand
from apps.core.access.standing import Access
from apps.core.models import Scope


class AccessForm(forms.ModelForm[Any]):
    roles = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="Self-service is for the booking site. The other ready-made roles open this console.",
    )
    scopes = forms.ModelMultipleChoiceField(
        Scope.objects.order_by("key"),
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="Where the roles apply.",
    )

    @property
    def access(self) -> Access:
        return Access.of(self.cleaned_data["roles"], self.cleaned_data["scopes"])


class NewUserForm(AccessForm, UserCreationForm):  # type: ignore[misc]
    """A user without a role or a scope could do nothing, unless they are a superuser."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["roles"].required = self.fields["scopes"].required = not self["is_superuser"].data


class UserForm(AccessForm, UserChangeForm):  # type: ignore[misc]
    instance: User

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, held in given_by_hand(self.instance)._asdict().items():
            self.fields[name].required, self.initial[name] = False, list(held)

    def clean(self) -> dict[str, Any] | None:
        ticked = self.cleaned_data
        if hasattr(self.instance, "identity") and ticked.get("roles") and not ticked.get("scopes"):
            self.add_error("scopes", "Tick the scopes that these roles are for.")
        return super().clean()
