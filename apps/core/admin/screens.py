"""The base of every console screen: read-only, limited to the user's scopes, with actions as POSTs."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import BinaryField, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods
from unfold.admin import ModelAdmin

from apps.core.access.models import operator_name, scopes_for
from apps.core.access.redirects import own_path
from apps.core.access.scope_choice import keep_scope, remember_scope
from apps.core.access.submissions import FORM_ID
from apps.core.admin.actions import Action, Call, Outcome, ReasonForm, Secret
from apps.core.admin.display import Queue, Table, page_of
from apps.core.audit import Operator
from apps.core.errors import BridgeError
from apps.core.models import Side

# Their lists keep to the chosen scope. Operators' lists show every scope, so that no trouble is hidden.
OFFICE_SECTIONS = ("Timetabler", "Resource Booking")


def with_reference(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Let a search find an aggregate by the name that lists show, such as `location:lab`."""
    reference = Concat("aggregate_type", Value(":"), "aggregate_id", output_field=TextField())
    return cast(QuerySet[Any], rows.alias(reference=reference))


def in_listed_scope(request: HttpRequest, address: str) -> str:
    """Open a form in the scope that a list is filtered to."""
    return f"{address}?{urlencode({'scope': scope})}" if (scope := request.GET.get("scope")) else address


class ScopeFilter(admin.SimpleListFilter):
    """Django's own filter would name every scope, granted or not."""

    title = parameter_name = "scope"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        self.path = model_admin.scope_path
        return [(key, key) for key in scopes_for(request.user).values_list("key", flat=True)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**{f"{self.path}__key": self.value()}) if self.value() else queryset

    def choices(self, changelist: Any) -> Iterator[Any]:
        """Django's link to all of them names no scope, which here means the one that was chosen last."""
        choices = super().choices(changelist)
        address = changelist.get_query_string({self.parameter_name: ""})
        yield {**next(choices), "query_string": address, "selected": not self.value()}
        yield from choices


class Screen(ModelAdmin):  # type: ignore[misc]
    """Nobody adds, edits or deletes through a screen, superusers included. Changes are `@action`s."""

    section: str  # Its heading in the sidebar.
    icon: str  # A Material Symbols name.
    side: str | None = None  # A split role shows only its own side's screens.
    scope_path = "scope"  # From a row to its scope. Empty if the row is the scope.
    queues: Sequence[Queue] = ()
    bulky: Sequence[str] = ()  # Fields that only a row's own page loads. No page loads binary fields.
    named_by: Mapping[str, str] = {}  # Each detail of an alert that names a row here, and the field it gives.

    actions = None
    ordering: Sequence[str] = ("-pk",)
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_before_template = change_form_outer_before_template = "console/buttons.html"
    change_form_outer_after_template = "console/tables.html"

    def tables(self, row: Any) -> list[Table]:
        return []

    def notices(self, row: Any) -> list[str]:
        """What a row's fields do not say, and an operator must know. They are shown above its buttons."""
        return []

    def cautions(self, action: Action, row: Any) -> list[str]:
        """What somebody must know before taking an action. They are shown above its form."""
        return []

    def label(self, action: Action, row: Any) -> str:
        """What an action's button and form are called."""
        return action.label

    def offers(self, action: Action, row: Any) -> bool:
        return bool(action.offered(row))

    def open_form(self, action: Action, *posted: Any, **options: Any) -> ReasonForm:
        return action.form(*posted, **options)

    @property
    def operations(self) -> list[Action]:
        members = {name: each for kind in type(self).__mro__[::-1] for name, each in vars(kind).items()}
        return [member for member in members.values() if isinstance(member, Action)]

    @property
    def title(self) -> str:
        return str(capfirst(self.opts.verbose_name_plural))

    def url(self, name: str, *args: object) -> str:
        return reverse(f"admin:{self._url_name(name)}", args=args)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = super().get_queryset(request).defer(*self.bulky, *self._binary_fields())
        if any(field.name == "side" for field in self.opts.fields):
            rows = rows.filter(side__in=settings.BRIDGE_SIDES)
        if request.user.is_superuser:  # Rows that belong to no scope are theirs alone.
            return rows
        return rows.filter(**{f"{self.scope_path or 'pk'}__in": scopes_for(request.user)})

    def get_row(self, request: HttpRequest, pk: int) -> Any:
        self.require(request)
        if row := self.get_object(request, str(pk)):
            return row
        raise Http404

    def get_list_select_related(self, request: HttpRequest) -> Sequence[str]:
        return [self.scope_path] if self.scope_path else []

    def get_list_filter(self, request: HttpRequest) -> Sequence[Any]:
        return [ScopeFilter, *self.list_filter] if self.scope_path else list(self.list_filter)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Sequence[str]:
        hidden = {"id", *self._binary_fields(), *(self.exclude or ())}
        names = self.fields or [field.name for field in self.opts.fields if field.name not in hidden]
        if request.user.has_perm("core.view_scope"):
            return names
        return ["scope_without_link" if name == "scope" else name for name in names]

    @admin.display(description="scope")
    def scope_without_link(self, row: Any) -> Any:
        return row.scope and str(row.scope)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.side in (None, *settings.BRIDGE_SIDES) and super().has_view_permission(request, obj)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def may(self, request: HttpRequest, action: Action) -> bool:
        permission = f"{self.opts.app_label}.{action.codename(self.model)}"
        return self.has_view_permission(request) and request.user.has_perm(permission)

    def require(self, request: HttpRequest, action: Action | None = None) -> None:
        """Refuse a user who may not see this screen or take this action, and say what they lack."""
        if self.side and self.side not in settings.BRIDGE_SIDES:
            raise PermissionDenied(
                f"This screen is in {Side(self.side).label}'s console, which is another site."
            )
        if not self.has_view_permission(request):
            wanted, codename = f"see {self.opts.verbose_name_plural}", f"view_{self.opts.model_name}"
        elif action and not self.may(request, action):
            wanted, codename = f"use “{action.label}”", action.codename(self.model)
        else:
            return
        permission = f"{self.opts.app_label}.{codename}"
        raise PermissionDenied(f"To {wanted}, ask a superuser for the permission {permission}.")

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        """The label and address of each action that this user is offered, on a row or else on the list."""
        return [
            (
                self.label(action, row),
                self.url(action.name, row.pk) if row else in_listed_scope(request, self.url(action.name)),
            )
            for action in self.operations
            if action.on_list == (row is None) and self.may(request, action) and self.offers(action, row)
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        self.require(request)
        if "%00" in request.GET.urlencode():  # Django would pass it on, and PostgreSQL refuses it.
            raise BadRequest("A filter must not hold a NUL character.")
        context: dict[str, Any] = {"title": self.title}
        if self.section in OFFICE_SECTIONS:
            # A link that filters, as a queue's does, has counted the rows of every scope.
            keeps = not request.GET or "scope" in request.GET
            context["scopes"] = scopes = keep_scope(request) if keeps else scopes_for(request.user)
            context["scope"] = next((each for each in scopes if each.key == request.GET.get("scope")), None)
        context["buttons"] = self.buttons(request)
        return super().changelist_view(request, context | (extra_context or {}))

    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        self.require(request)
        return super().changeform_view(request, *args, **options)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        row = options["obj"]
        if self.section in OFFICE_SECTIONS and self.scope_path == "scope" and row.scope:
            remember_scope(request, row.scope.key)
        context |= {"buttons": self.buttons(request, row), "tables": self.tables(row)}
        context["notices"] = self.notices(row)
        return super().render_change_form(request, context, **options)

    def get_urls(self) -> list[URLPattern]:
        def route(action: Action) -> URLPattern:
            view = require_http_methods(["GET", "POST"])(partial(self._action_view, action))
            address = f"{'' if action.on_list else '<int:pk>/'}{action.name}/"
            guarded: Callable[..., Any] = self.admin_site.admin_view(sensitive_post_parameters()(view))
            return path(address, guarded, name=self._url_name(action.name))

        return [*map(route, self.operations), *super().get_urls()]

    def _action_view(self, action: Action, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        """A GET shows the form and does nothing. A refusal shows it again, with what was typed."""
        self.require(request, action)
        user = cast(User, request.user)
        row = None if pk is None else self.get_row(request, pk)
        if action.on_list and request.method == "GET":
            keep_scope(request)
        back = page_of(row) if row else self.url("changelist")
        back = own_path(request.GET.get("next", "")) or back
        posted = (request.POST, request.FILES) if request.method == "POST" else ()
        form = self.open_form(action, *posted, user=user, row=row, query=request.GET)
        outcome: Outcome | None = None
        if form.is_valid():
            values = {name: value for name, value in form.cleaned_data.items() if name != FORM_ID}
            try:
                by = Operator.checked(operator_name(user), values.pop("reason"))
                outcome = action.run(self, Call(row, values, by, user, request))
            except BridgeError as error:
                form.refuse(error)
        if isinstance(outcome, str):
            messages.success(request, outcome)
            return redirect(back)
        if outcome is not None and not isinstance(outcome, Secret):
            return outcome
        context = self.admin_site.each_context(request) | {
            "title": self.label(action, row),
            "help": inspect.getdoc(action.run),
            "opts": self.opts,
            "original": row,
            "form": form,
            "notices": self.cautions(action, row),
            "secret": outcome,
            "back": back,
        }
        # `OnceMiddleware` keeps a finished response for a repeat, and takes a template's for a refusal.
        return (render if outcome else TemplateResponse)(request, "console/action.html", context)

    def _url_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"

    def _binary_fields(self) -> list[str]:
        return [field.name for field in self.opts.fields if isinstance(field, BinaryField)]
