"""Resources, their feeds, and mirrors."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.urls import reverse

from apps.booking.admin.catalogue import OwnResources
from apps.booking.calendars import feeds
from apps.booking.forms.pickers import searched_resources
from apps.booking.models import Feed, Mirror, Resource
from apps.core.admin.actions import Call, ReasonForm, Secret, action, typed
from apps.core.admin.catalogue.resource_screens import RoomScreen
from apps.core.admin.display import link, moment_column
from apps.core.admin.pickers import Choices
from apps.core.admin.screens import Screen, with_reference
from apps.core.models import Scope, Side


class BookingSideScreen(Screen):
    section, side = "Resource Booking", Side.BOOKING


def week_page(scope: Scope, resource: str, **query: object) -> str:
    return reverse("week", query={"scope": scope.key, "resource": resource, **query})


class NewFeedForm(ReasonForm):
    name = forms.CharField(
        label="Given to",
        max_length=100,
        widget=typed("text"),
        help_text="Such as the door sign. Give each reader a link of its own, so that one can be revoked.",
    )


@admin.register(Resource)
class ResourceScreen(RoomScreen, BookingSideScreen):
    picked_by = ("booking.create_booking", "booking.edit_booking", "booking.edit_date_booking")
    icon, catalogue = "door_open", OwnResources()
    labels = {"close": "Close it"}
    edited_elsewhere = (
        "This is Timetabler's, and Resource Booking only has a copy. "
        "It is edited, merged and closed in Timetabler's console, under Rooms or Staff."
    )
    ordering = ("scope_id", "key")
    list_display = (*RoomScreen.list_display, "kept_by", "week")
    fields = (*RoomScreen.fields, "kept_by")

    def kept_by(self, row: Resource) -> str:
        return Side(row.source).label

    def searched(self, scope: Scope, request: HttpRequest) -> Choices:
        asked = request.GET
        return searched_resources(scope, asked.getlist("kind"), archived=bool(asked.get("archived")))

    def week(self, row: Resource) -> str:
        return link(week_page(row.scope, row.key), "Week grid")

    def buttons(self, request: HttpRequest, row: Resource | None = None) -> list[tuple[str, str]]:
        own = [("Week grid", week_page(row.scope, row.key))] if row else []
        return own + super().buttons(request, row)

    @action("Create a calendar link", form=NewFeedForm)
    def create_feed(self, call: Call) -> Secret:
        """Anyone who has the link can subscribe to this resource's titles and times, without signing in."""
        secret = feeds.create_feed(resource=call.row, name=call.values["name"], by=call.by)
        address = call.request.build_absolute_uri(reverse("feed", args=[secret]))
        return Secret(f"The calendar link of {call.row}", address)


@admin.register(Feed)
class FeedScreen(BookingSideScreen):
    icon = "rss_feed"
    list_display = fields = ("name", "calendar_of", "scope", "created", "revoked")
    search_fields = ("name", "resource", "resource_name")
    created = moment_column("created_at", "Created")
    revoked = moment_column("revoked_at", "Revoked")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Feed]:
        named = Resource.objects.filter(scope=OuterRef("scope"), key=OuterRef("resource")).values("name")
        feeds: QuerySet[Feed] = super().get_queryset(request).annotate(resource_name=Subquery(named))
        return feeds

    @admin.display(ordering="resource_name")
    def calendar_of(self, row: Any) -> str:
        return row.resource_name or f"{row.resource.partition(':')[2]}, which no longer exists"

    @action("Revoke", offered=lambda feed: feed.revoked_at is None)
    def revoke(self, call: Call) -> str:
        """The link stops working at once. Calendars keep what they have fetched already."""
        feeds.revoke_feed(feed=call.row, by=call.by)
        return "The link is revoked."


@admin.register(Mirror)
class MirrorScreen(BookingSideScreen):
    section, icon = "Delivery", "content_copy"  # It shows operators the states as they arrived.
    bulky = ("state",)
    list_display = ("__str__", "scope", "version", "sequence")
    list_filter = ("aggregate_type",)
    search_fields = ("reference",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Mirror]:
        return with_reference(super().get_queryset(request))
