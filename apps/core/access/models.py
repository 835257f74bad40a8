from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, Group, User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from apps.core.access.groups import USE_SELF_SERVICE
from apps.core.models import Scope

EVERYBODY = "*"  # As a provider group's name: everyone who signs in.


class ScopeGrant(models.Model):
    """Lets a user into a scope. Their permissions say what they may do there."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+", db_index=False)
    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+")
    # These keep a role that one provider group gave out of a scope that another gave. See `standing`.
    site_only = models.BooleanField(default=False, db_default=False)
    console_only = models.BooleanField(default=False, db_default=False)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["user", "scope"], name="scopegrant_once")]

    def __str__(self) -> str:
        return str(self.scope)


class ProviderGroup(models.Model):
    """What the members of one of the sign-in provider's groups are given."""

    name = models.CharField(
        max_length=255,
        unique=True,
        help_text=f"Exactly as the provider sends it, or {EVERYBODY} for everyone who signs in.",
    )
    # No constraint, so that a release which knows nothing of this table can still delete a group.
    roles = models.ManyToManyField(Group, related_name="+", db_constraint=False)
    scopes = models.ManyToManyField(Scope, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "Everyone who signs in" if self.name == EVERYBODY else self.name


class Identity(models.Model):
    """Who a user is to the sign-in provider, and what they have only because of its groups."""

    # No constraint, for the same reason.
    user = models.OneToOneField(User, models.CASCADE, related_name="identity", db_constraint=False)
    issuer = models.TextField()
    subject = models.TextField()
    groups = ArrayField(models.TextField(), default=list, help_text="As of the last sign-in.")
    given_roles = ArrayField(models.BigIntegerField(), default=list)
    given_scopes = ArrayField(models.BigIntegerField(), default=list)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once")]

    def __str__(self) -> str:
        return "Sign-in through the provider"


class Submission(models.Model):
    """A console form that was sent, known by keyed hashes. Its answer is encrypted, and soon erased."""

    form = models.CharField(max_length=64, unique=True)
    contents = models.CharField(max_length=64)
    # No constraint, so that a release which knows nothing of this table can still delete a user.
    user = models.ForeignKey(User, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    sent_at = models.DateTimeField(db_index=True)
    finished = models.BooleanField(default=False)
    answer = models.BinaryField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Submission {self.pk}"


def scopes_for(user: User | AnonymousUser, *, on_site: bool = False) -> models.QuerySet[Scope]:
    """The scopes that a user may see and act in. Every screen and action is limited by this.

    Somebody who signs in through the provider may have others on the self-service site.
    """
    if user.is_superuser:
        return Scope.objects.all()
    is_open = models.Q(console_only=False) if on_site else models.Q(site_only=False)
    return Scope.objects.filter(pk__in=ScopeGrant.objects.filter(is_open, user=user.pk).values("scope"))


def has_lapsed(user: User) -> bool:
    """The provider never says that somebody has left. All that shows here is that they stop signing in."""
    away = timezone.now() - (user.last_login or user.date_joined)
    return away > timedelta(days=settings.BRIDGE_OIDC_LAPSE_DAYS) and hasattr(user, "identity")


def may_book(user: User) -> bool:
    """Say whether somebody, who need not be signed in, is still a user of the self-service site."""
    return user.has_perm(USE_SELF_SERVICE) and not has_lapsed(user)


def numbered_name(user: User) -> str:
    """What the audit log calls an account whose name it must not keep."""
    return f"Account {user.pk}"


def operator_name(user: User) -> str:
    """What the audit log calls a console user. The provider's users have user names that tell nothing."""
    known_as = hasattr(user, "identity") and (user.get_full_name() or user.email)
    return f"{known_as[:150]} ({user.username})"[:200] if known_as else user.username
