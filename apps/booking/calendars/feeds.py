"""A resource's iCalendar feed. Its link is the only credential, so only the link's hash is kept."""

import secrets
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta

from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from icalendar import Event

from apps.booking.calendars.calendar_events import UID_NAMESPACE, Text, new_calendar
from apps.booking.calendars.revisions import Revision, revision_of_closures, revisions_of
from apps.booking.catalogue.queries import current_resource, floor_plan
from apps.booking.models import Feed, Resource
from apps.booking.names import ResourceNames
from apps.booking.occupancy.diaries import Diaries, Entry
from apps.booking.owner_titles import OwnerTitle, owner_titles
from apps.booking.queries import occupancy_between
from apps.core.audit import Operator, audit
from apps.core.errors import Invalid
from apps.core.keys import hash_secret
from apps.core.models import Scope, Side
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import LocationRef, OccurrenceRef, StaffRef
from timetabler_bridge.states import Period

DAYS_BACK = 60
DAYS_AHEAD = 400
MAX_EVENTS = 5000


def create_feed(*, resource: Resource, name: str, by: Operator) -> str:
    """Make a link, and return its secret."""
    scope, key, secret = resource.scope, resource.key, secrets.token_urlsafe(32)
    try:
        with transaction.atomic():
            Feed.objects.create(scope=scope, resource=key, name=name, secret_hash=hash_secret(secret))
            audit(scope, Side.BOOKING, "feed.create", key, by=by, name=name)
    except IntegrityError:
        raise Invalid("name", "This resource has a live link with that name already") from None
    return secret


def revoke_feed(*, feed: Feed, by: Operator) -> None:
    """Stop a link working. Repeating the call changes nothing."""
    with transaction.atomic():
        if Feed.objects.filter(pk=feed.pk, revoked_at=None).update(revoked_at=timezone.now()):
            audit(feed.scope, Side.BOOKING, "feed.revoke", feed.resource, by=by, name=feed.name)


def calendar_of(scope: Scope, resource: Resource, now: datetime, linked_as: str = "") -> bytes:
    """`linked_as` is the key that the link was made for. UIDs rest on it, so that they outlast a merge."""
    window = Period(now - timedelta(DAYS_BACK), now + timedelta(DAYS_AHEAD))
    plan = floor_plan(scope)
    diaries = Diaries(scope, plan, [resource.key], window, MAX_EVENTS)
    entries, end = diaries.of(resource.key), diaries.cut_at or window.end
    owners = {entry.owner for entry in entries if entry.owner}
    names, revisions = owner_titles(scope, owners), revisions_of(scope, owners)
    revisions[""] = revision_of_closures(scope, plan.overlapping(resource.key))
    rooms = _rooms_of(scope, owners, window) if StaffRef.matches(resource.key) else None
    place = resource.name
    calendar = new_calendar("Resource feed", place)
    calendar.add("x-wr-caldesc", f"From {window.start:%Y-%m-%d} to {end:%Y-%m-%d}")
    for entry, uid in _with_uids(scope, linked_as or resource.key, entries, revisions):
        revision = revisions.get(entry.owner) or Revision(0, now)
        event = Event()
        event.add("uid", uid)
        event.add("sequence", revision.number)
        event.add("last-modified", revision.changed_at)
        event.add("dtstamp", now)
        event.add("dtstart", entry.start)
        event.add("dtend", entry.end)
        event.add("summary", Text(_summary(entry, names)))
        event.add("status", "TENTATIVE" if entry.kind == "pending" else "CONFIRMED")
        if where := (entry.elsewhere or place) if rooms is None else rooms.get((entry.owner, entry.start)):
            event.add("location", Text(where))
        if entry.event:
            own_time = period_in_words(entry.event.start, entry.event.end, scope.zone)
            event.add("description", f"The event itself: {own_time}. The rest is set-up and clear-down.")
        calendar.add_component(event)
    return bytes(calendar.to_ical())


def _summary(entry: Entry, names: Mapping[str, OwnerTitle]) -> str:
    if entry.owner:
        return names[entry.owner].title
    if entry.kind == "away":
        return "Away"
    closed = f"{entry.elsewhere} closed" if entry.elsewhere else "Closed"
    return f"{closed}: {entry.reason}" if entry.reason else closed


def _rooms_of(scope: Scope, owners: Collection[str], window: Period) -> dict[tuple[str, datetime], str]:
    """Name the rooms that some owners have, by owner and start."""
    rows = occupancy_between(scope, window.start, window.end)
    rows = rows.filter(owner__in=owners, resource__startswith=LocationRef.prefix)
    keys = defaultdict(set)
    for owner, start, key in rows.values_list("owner", "start", "resource"):
        keys[owner, start].add(key)
    names = ResourceNames.of(scope, set().union(*keys.values()))
    return {when: ", ".join(sorted(names[key] for key in own & names.keys())) for when, own in keys.items()}


def _with_uids(
    scope: Scope, key: str, entries: Sequence[Entry], revisions: Mapping[str, Revision]
) -> Iterator[tuple[Entry, str]]:
    """A booking's date keeps its UID wherever it moves. A class or a closure keeps its own within its day."""
    seen: Counter[tuple[str, date | None]] = Counter()
    for entry in entries:
        revision = revisions.get(entry.owner)
        if revision and revision.is_leaving:
            continue
        owner = (revision and revision.known_as) or entry.owner
        day = None if OccurrenceRef.matches(entry.owner) else scope.day_of(entry.start)
        seen[owner, day] += 1
        identity = f"{scope.key}\n{key}\n{owner}\n{day}\n{seen[owner, day]}"
        yield entry, str(uuid.uuid5(UID_NAMESPACE, identity))


@require_safe
@never_cache
def serve_feed(request: HttpRequest, secret: str) -> HttpResponse:
    live = Feed.objects.select_related("scope").filter(revoked_at=None)
    feed = live.filter(secret_hash=hash_secret(secret)).first()
    resource = feed and current_resource(feed.scope, feed.resource)
    if not (feed and resource):
        return HttpResponseNotFound("This link is unknown or revoked.", content_type="text/plain")
    content = calendar_of(feed.scope, resource, feed.scope.now(), feed.resource)
    return HttpResponse(content, content_type="text/calendar; charset=utf-8")


urlpatterns = [path("feeds/<slug:secret>.ics", serve_feed, name="feed")]
