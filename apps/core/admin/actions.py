"""What a console button is: a form with a reason, a permission, and one call to a use case.

Unfold's own row and detail actions run on GET and check no permission, so no screen uses them.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django import forms
from django.contrib.auth.models import User
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from apps.core.access.models import scopes_for
from apps.core.access.submissions import FORM_ID
from apps.core.audit import Operator
from apps.core.errors import BridgeError, Invalid
from apps.core.models import Scope


def typed(kind: str, **attrs: object) -> forms.Widget:
    """The browser's own input for text, a date, a time or a number, in the console's style."""
    widget: forms.Widget = UnfoldAdminTextInputWidget({"type": kind, **attrs})
    return widget


def refusal(message: str, error: BridgeError) -> forms.ValidationError:
    """A page shows only the message. The code is for `has_error`."""
    return forms.ValidationError(message, code=error.code)


class ReasonForm(forms.Form):
    """Every action's form. The reason comes last, after the fields that a subclass adds."""

    aside = ""  # A template to show beside the form.
    lead: Sequence[str] = ()  # What it says of its row, above the fields.

    def __init__(self, *args: Any, user: User, row: Any, query: Mapping[str, Any] | None = None) -> None:
        super().__init__(*args)
        self.query = query or {}  # What the link to the form suggests.
        note = "Kept in the audit log, with your name."
        self.fields["reason"] = forms.CharField(max_length=500, widget=typed("text"), help_text=note)
        new_id = secrets.token_urlsafe(32)
        self.fields[FORM_ID] = forms.CharField(initial=new_id, required=False, widget=forms.HiddenInput)
        self.prepare(user, row)

    def prepare(self, user: User, row: Any) -> None:
        """Fit the fields to the user and the row."""

    def refuse(self, error: BridgeError) -> None:
        """Show a use case's refusal, at the field that it names if there is one."""
        if isinstance(error, Invalid) and error.field in self.fields:
            self.add_error(error.field, error.message)
        else:
            self.add_error(None, refusal(str(error), error))


class ScopeForm(ReasonForm):
    """For an action that has no row to take its scope from."""

    scope = forms.ModelChoiceField(Scope.objects.none(), to_field_name="key", widget=UnfoldAdminSelectWidget)

    def prepare(self, user: User, row: Any) -> None:
        self.fields["scope"].queryset = scopes_for(user)  # type: ignore[attr-defined]
        self.initial["scope"] = self.query.get("scope")


class Call(NamedTuple):
    """What an action is given: its row (None on a list), its form's other values, and who asks."""

    row: Any
    values: dict[str, Any]
    by: Operator
    user: User
    request: HttpRequest


class Secret(NamedTuple):
    """A result that is shown once, in the response itself, and is stored in no session or cookie."""

    label: str
    value: str
    note: str = ""


Outcome = str | Secret | HttpResponse


@dataclass(frozen=True)
class Action:
    run: Callable[[Any, Call], Outcome]
    label: str
    form: type[ReasonForm]
    on_list: bool
    offered: Callable[[Any], object]

    @property
    def name(self) -> str:
        return self.run.__name__

    def codename(self, model: type[Model]) -> str:
        return f"{self.name}_{model._meta.model_name}"


def action(
    label: str,
    *,
    form: type[ReasonForm] = ReasonForm,
    on_list: bool = False,
    offered: Callable[[Any], object] = lambda row: True,
) -> Callable[[Callable[[Any, Call], Outcome]], Action]:
    """Make a screen's method a button, with the permission `app.method_model`.

    Its docstring is shown above the form, and the text that it returns afterwards. `offered` only
    hides the button where it makes no sense: refusing is the use case's job.
    """
    return lambda run: Action(run, label, form, on_list, offered)


def attachment(content: bytes, filename: str, content_type: str = "application/octet-stream") -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    return HttpResponse(content, content_type=content_type, headers={"Content-Disposition": disposition})
