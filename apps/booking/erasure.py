"""Erasing a person's name and address. Their bookings stay, with no organiser."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from axes.models import AccessAttempt, AccessFailureLog, AccessLog
from django.contrib.admin.models import LogEntry
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Q, QuerySet

from apps.booking.approvals.records import State, close
from apps.booking.imports.models import BookingUpload, ImportedBooking
from apps.booking.models import ApprovalRequest, Booking, Organiser, PersonalCalendar, RoomGroup
from apps.core.access.models import Identity, ScopeGrant, Submission, numbered_name, scopes_for
from apps.core.audit import Operator, audit
from apps.core.db import locks
from apps.core.db.sql import run_sql
from apps.core.errors import Invalid, NotAllowedNow, NotFound
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side

TRY_LOCKS = "SELECT pg_try_advisory_xact_lock(%s::int, id) FROM unnest(%s::int[]) AS id"


@dataclass
class Person:
    """All that stands for one person, in every scope. `namesakes` have their name and no address."""

    organisers: list[Organiser]
    accounts: list[User]
    namesakes: list[Organiser] = field(default_factory=list)

    @classmethod
    def behind(cls, row: Organiser) -> "Person":
        """Another account with the same address is somebody else, unless only the address is known."""
        if row.account_id:
            return cls._of(User.objects.filter(pk=row.account_id), row.email, Q(account=row.account_id))
        return cls.at(row.email) if row.email else cls._of(User.objects.none(), "", Q(pk=row.pk))

    @classmethod
    def at(cls, address: str) -> "Person":
        return cls._of(User.objects.filter(email__iexact=address).exclude(email=""), address, Q(pk__in=[]))

    @classmethod
    def _of(cls, accounts: QuerySet[User], address: str, known: Q) -> "Person":
        by_address = Q(account=None, email__iexact=address) if address else Q()
        rows = list(Organiser.objects.filter(known | by_address | Q(account__in=accounts)).order_by("pk"))
        alike = Q(
            *(Q(scope=row.scope_id, name__iexact=row.name) for row in rows), Q(pk__in=[]), _connector=Q.OR
        )
        namesakes = Organiser.objects.filter(alike, account=None, email="").exclude(
            pk__in=[row.pk for row in rows]
        )
        return cls(rows, list(accounts.order_by("pk")), list(namesakes))

    def with_namesakes(self) -> "Person":
        return Person(self.organisers + self.namesakes, self.accounts)

    @property
    def bookings(self) -> QuerySet[Booking]:
        return Booking.objects.filter(organiser__in=self.organisers)

    @property
    def requests(self) -> QuerySet[ApprovalRequest]:
        return ApprovalRequest.objects.filter(organiser__in=self.organisers)

    @property
    def groups(self) -> QuerySet[RoomGroup]:
        """The groups of rooms that they approve for."""
        return RoomGroup.objects.filter(approvers__in=self.accounts).distinct().order_by("name")

    @property
    def scopes(self) -> list[Scope]:
        granted = ScopeGrant.objects.filter(user__in=self.accounts).values_list("scope", flat=True)
        ids = {*granted, *(each.scope_id for each in (*self.organisers, *self.groups))}
        return list(Scope.objects.filter(pk__in=ids).order_by("pk"))

    def counts(self, scope: Scope | None = None) -> dict[str, int]:
        within = Q(scope=scope) if scope else Q()
        return {
            "organisers": sum(not scope or row.scope_id == scope.pk for row in self.organisers),
            "accounts": len(self.accounts),
            "bookings": self.bookings.filter(within).count(),
            "withdrawn": self.requests.filter(within, state=State.AWAITING).count(),
        }


def obstacle_to_erasing(person: Person, user: User | None) -> str:
    """Say why a console user, or else somebody at the command line, cannot erase this person now."""
    if user in person.accounts:
        return "This is your own account, so somebody else must erase it."
    if user and not user.is_superuser:
        if any(each.is_staff or each.is_superuser for each in person.accounts):
            return "They can use this console, so only a superuser can erase them."
        if set(person.scopes) - set(scopes_for(user)):
            return "They are also known in a scope that is not yours, so ask a superuser to erase them."
    if BookingUpload.objects.filter(scope__in=person.scopes).exclude(content=b"").exists():
        return "An uploaded file of bookings is still kept, and may name them. Apply or discard it first."
    return ""


def erase_person(*, person: Person, by: Operator, user: User | None = None) -> dict[str, int]:
    """Erase them wholly or not at all, and count what that touched. `user` is the console user who asks."""
    _require_nameless(by.reason, person)
    sessions = _sessions_of({str(each.pk) for each in person.accounts})
    with transaction.atomic():
        scopes = person.scopes
        for scope in scopes:  # No request of theirs, or for them, is under way while these are held.
            lock_flags(scope, Side.BOOKING, exclusive=True)
        person = _locked(person)
        if obstacle := obstacle_to_erasing(person, user):
            raise NotAllowedNow(obstacle)
        _hold_off_placing(person)
        counts = person.counts()
        subject = (
            numbered_name(person.accounts[0]) if person.accounts else f"Organiser {person.organisers[0].pk}"
        )
        audited: list[Scope | None] = [*scopes] or [None]
        for each in audited:
            audit(each, Side.BOOKING, "organiser.erase", subject, by=by, **person.counts(each))
        for request in (
            person.requests.filter(state=State.AWAITING).order_by("pk").select_for_update(no_key=True)
        ):
            close(request, State.WITHDRAWN, by=by)
        person.requests.update(reason="")  # An approver's words to them may well name them.
        Organiser.objects.filter(pk__in=[row.pk for row in person.organisers]).delete()
        Session.objects.filter(pk__in=sessions).delete()
        for account in person.accounts:
            _empty(account)
    return counts


def _require_nameless(reason: str, person: Person) -> None:
    details = [text for row in person.organisers for text in (row.name, row.email)]
    details += [
        text for each in person.accounts for text in (each.get_full_name(), each.email, each.username)
    ]
    if any(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", reason, re.IGNORECASE) for text in details if text):
        raise Invalid("reason", "The audit log keeps this for good, so leave out their name and address")


def _locked(person: Person) -> Person:
    """An account may have gained a row since the person was looked up, or somebody else have erased them."""
    accounts = User.objects.filter(pk__in=[each.pk for each in person.accounts]).order_by("pk")
    locked = [each for each in accounts.select_for_update(no_key=True) if each.username != _erased_name(each)]
    rows = Organiser.objects.filter(Q(pk__in=[row.pk for row in person.organisers]) | Q(account__in=locked))
    found = Person(list(rows.order_by("pk").select_for_update()), locked)
    if not (found.organisers or found.accounts):
        raise NotFound("No such organiser or account is recorded. They may have been erased already.")
    return found


def _hold_off_placing(person: Person) -> None:
    """Placing an imported booking reads its organiser's name first, and would then write it again."""
    waiting = ImportedBooking.objects.filter(
        organiser__in=person.organisers, state=ImportedBooking.State.WAITING
    )
    if not all(taken for (taken,) in run_sql(TRY_LOCKS, [locks.PLACING, [each.pk for each in waiting]])):
        raise NotAllowedNow("An imported booking of theirs is being placed. Try again in a moment.")


def _sessions_of(accounts: Collection[str]) -> list[str]:
    """This reads them all, so it comes before the locks. A later one is useless to an inactive account."""
    sessions = Session.objects.iterator() if accounts else ()
    return [each.pk for each in sessions if each.get_decoded().get(SESSION_KEY) in accounts]


def _empty(account: User) -> None:
    """The row stays, since history refers to it by its number."""
    typed = Q(username__iexact=account.username) | (
        Q(username__iexact=account.email) if account.email else Q()
    )
    for attempts in (AccessAttempt, AccessFailureLog, AccessLog):
        attempts.objects.filter(typed).delete()
    for model in (Identity, ScopeGrant, Submission, RoomGroup.approvers.through):
        model.objects.filter(user=account).delete()
    PersonalCalendar.objects.filter(account=account).delete()
    account.groups.clear()
    account.user_permissions.clear()
    emptied = User(pk=account.pk, username=_erased_name(account), is_active=False)
    emptied.set_unusable_password()
    emptied.save()
    edits = LogEntry.objects.filter(
        content_type=ContentType.objects.get_for_model(User), object_id=account.pk
    )
    edits.update(object_repr=emptied.username)


def _erased_name(account: User) -> str:
    return f"erased:{account.pk}"  # No form accepts a colon in a user name, so nobody else has this one.
