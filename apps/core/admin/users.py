"""Users, groups and provider groups. An editor can give themselves anything, so they are for superusers."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm

from apps.core.access.groups import READY_MADE
from apps.core.access.models import EVERYBODY, Identity, ProviderGroup, has_lapsed, operator_name
from apps.core.access.provider_groups import map_group, unmap_group
from apps.core.access.roles import settle_access, settle_providers_users, settle_staff_status, withheld_scopes
from apps.core.admin.user_forms import AccessForm, NewUserForm, UserForm
from apps.core.audit import Operator
from apps.core.models import Scope

admin.site.unregister([User, Group])

NAME_AND_ADDRESS = ("first_name", "last_name", "email")
FROM_THE_PROVIDER = (
    "This person signs in through the provider, which supplies their name and address. "
    "The roles and scopes ticked here are in addition to those from its groups."
)
WITHHELD = (
    "The console is shut to this person in {scopes}. A user has one set of roles, and they have not been "
    "given all of theirs there. To let them in, tick every role and scope that they need on this page."
)
LAPSED = (
    "This person has not signed in for {days} days, and may have left. Until they sign in again, "
    "they get no approver's mail, and their calendar link is off."
)
NO_PASSWORD = "This person signs in through the provider, so they cannot be given a password here."
FIXED = (
    "This group is ready-made. Every start and upgrade puts it back as it is, so it cannot be changed, "
    "renamed or deleted. For another mix of permissions, add a group of your own."
)
NONE_YET = "Until you add a group, everyone who signs in may book in the sandbox scopes, and do nothing else."
NO_PROVIDER = "No sign-in provider is set (BRIDGE_OIDC_ISSUER), so these give nobody anything yet."


class ForSuperusers(ModelAdmin):  # type: ignore[misc]
    section = "Setup"
    list_before_template = change_form_outer_before_template = "console/buttons.html"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    has_add_permission = has_change_permission = has_delete_permission = has_view_permission

    def notices(self, row: Any) -> list[str]:
        return []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        context["notices"] = self.notices(options["obj"])
        return super().render_change_form(request, context, **options)


@admin.register(User)
class UserScreen(auth_admin.UserAdmin[User], ForSuperusers):  # type: ignore[misc]
    icon = "person"
    form, add_form, change_password_form = UserForm, NewUserForm, AdminPasswordChangeForm
    add_form_template = None  # Django's promises a second page.
    list_display = ("username", "full_name", "email", "role_names", "is_active")
    list_filter = ("groups", "is_superuser", "is_active")
    filter_horizontal = ("user_permissions",)
    add_fieldsets = (
        (None, {"fields": ("username", *NAME_AND_ADDRESS, "password1", "password2")}),
        ("Access", {"fields": ("roles", "scopes", "is_superuser")}),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj is None:
            return self.add_fieldsets
        signs_in = ("groups_sent", "given_by_groups") if _is_providers(obj) else ("password",)
        return (
            (None, {"fields": ("username", *NAME_AND_ADDRESS, *signs_in, "last_login")}),
            ("Access", {"fields": ("is_active", "roles", "scopes", "is_superuser")}),
            ("Single permissions", {"fields": ("user_permissions",), "classes": ("collapse",)}),
        )

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> tuple[str, ...]:
        supplied = ("username", *NAME_AND_ADDRESS, "groups_sent", "given_by_groups")
        return ("last_login", *(supplied if _is_providers(obj) else ()))

    def notices(self, row: User | None) -> list[str]:
        if not (row and _is_providers(row)):
            return []
        withheld = "" if row.is_superuser else _listed(withheld_scopes(row))
        return [
            FROM_THE_PROVIDER,
            *([WITHHELD.format(scopes=withheld)] if withheld else []),
            *([LAPSED.format(days=settings.BRIDGE_OIDC_LAPSE_DAYS)] if has_lapsed(row) else []),
        ]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        settle_access(form.instance, form.access)

    def response_add(self, request: HttpRequest, obj: User, post_url_continue: str | None = None) -> Any:
        return ForSuperusers.response_add(self, request, obj, post_url_continue)  # There is no second page.

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        """With a password, they would keep their roles after the provider had shut them out."""
        if request.user.is_superuser and _is_providers(self.get_object(request, id)):
            raise PermissionDenied(NO_PASSWORD)
        return super().user_change_password(request, id, form_url)

    @admin.display(description="Name", ordering="first_name")
    def full_name(self, user: User) -> str:
        return user.get_full_name()

    @admin.display(description="Roles")
    def role_names(self, user: User) -> str:
        return _listed(["Superuser"] if user.is_superuser else user.groups.all())

    @admin.display(description="Groups at the last sign-in")
    def groups_sent(self, user: User) -> str:
        return _listed(Identity.objects.get(user=user).groups) or "The provider sent none."

    @admin.display(description="What those give")
    def given_by_groups(self, user: User) -> str:
        sent = Identity.objects.get(user=user).groups
        groups = ProviderGroup.objects.filter(name__in=[EVERYBODY, *sent]).order_by("name")
        given = (f"{each}: {_listed(each.roles.all())} in {_listed(each.scopes.all())}." for each in groups)
        return " ".join(given) or "Nothing."


@admin.register(Group)
class GroupScreen(auth_admin.GroupAdmin, ForSuperusers):  # type: ignore[misc]
    icon = "group"
    actions = None
    list_display = ("name", "ready_made")

    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return request.user.is_superuser and not self.ready_made(obj)

    has_delete_permission = has_change_permission

    def notices(self, row: Group | None) -> list[str]:
        return [FIXED] if self.ready_made(row) else []

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **options: Any) -> Any:
        if request.method == "POST":
            self._refuse_if_ready_made(request, object_id)
        return super().change_view(request, object_id, *args, **options)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        self._refuse_if_ready_made(request, object_id)
        return super().delete_view(request, object_id, extra_context)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        settle_providers_users()
        settle_staff_status(form.instance.user_set.values_list("pk", flat=True))

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        members = list(obj.user_set.values_list("pk", flat=True))
        super().delete_model(request, obj)
        settle_providers_users()
        settle_staff_status(members)

    @admin.display(description="Ready-made", boolean=True)
    def ready_made(self, group: Group | None) -> bool:
        return group is not None and group.name in READY_MADE

    def _refuse_if_ready_made(self, request: HttpRequest, object_id: str) -> None:
        if request.user.is_superuser and self.ready_made(self.get_object(request, object_id)):
            raise PermissionDenied(FIXED)


@admin.register(ProviderGroup)
class ProviderGroupScreen(ForSuperusers):
    icon = "badge"
    actions = None
    form = AccessForm
    ordering = search_fields = ("name",)
    fields = ("name", "roles", "scopes")
    list_display = ("group", "role_names", "scope_keys")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("roles", "scopes")

    def get_readonly_fields(self, request: HttpRequest, obj: ProviderGroup | None = None) -> Sequence[str]:
        return ("name",) if obj else ()  # Another name is another group, with other members.

    def notices(self, row: ProviderGroup | None) -> list[str]:
        if not settings.BRIDGE_OIDC_ISSUER:
            return [NO_PROVIDER]
        is_open = not ProviderGroup.objects.exists() and Scope.objects.filter(sandbox=True).exists()
        return [NONE_YET] if is_open else []

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(request, {"title": "Provider groups", "notices": self.notices(None)})

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        given = {name: form.cleaned_data[name] for name in ("roles", "scopes")}
        map_group(name=form.instance.name, **given, by=_operator(request))

    def delete_model(self, request: HttpRequest, obj: ProviderGroup) -> None:
        unmap_group(name=obj.name, by=_operator(request))

    @admin.display(description="Provider's group", ordering="name")
    def group(self, group: ProviderGroup) -> str:
        return str(group)

    @admin.display(description="Roles")
    def role_names(self, group: ProviderGroup) -> str:
        return _listed(group.roles.all())

    @admin.display(description="Scopes")
    def scope_keys(self, group: ProviderGroup) -> str:
        return _listed(group.scopes.all())


def _is_providers(user: User | None) -> bool:
    return hasattr(user, "identity")


def _listed(items: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, items)))


def _operator(request: HttpRequest) -> Operator:
    return Operator(operator_name(cast(User, request.user)), "From the console")
