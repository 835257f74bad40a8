"""Users, groups and scope grants. Whoever edits them can give themselves anything, so only superusers do."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from unfold.admin import ModelAdmin, TabularInline
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from apps.core.access.models import ScopeGrant

admin.site.unregister([User, Group])


class ForSuperusers:
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    has_add_permission = has_change_permission = has_delete_permission = has_view_permission


class ScopeGrantInline(ForSuperusers, TabularInline):  # type: ignore[misc]
    model = ScopeGrant
    extra = 0


@admin.register(User)
class UserScreen(ForSuperusers, auth_admin.UserAdmin[User], ModelAdmin):  # type: ignore[misc]
    section, icon = "Setup", "person"
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    inlines = [ScopeGrantInline]


@admin.register(Group)
class GroupScreen(ForSuperusers, auth_admin.GroupAdmin, ModelAdmin):  # type: ignore[misc]
    section, icon = "Setup", "group"
