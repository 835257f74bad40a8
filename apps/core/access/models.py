from django.contrib.auth.models import AnonymousUser, User
from django.db import models

from apps.core.models import Scope


class ScopeGrant(models.Model):
    """Lets a user into a scope. Their permissions say what they may do there."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+", db_index=False)
    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["user", "scope"], name="scopegrant_once")]

    def __str__(self) -> str:
        return str(self.scope)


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


def scopes_for(user: User | AnonymousUser) -> models.QuerySet[Scope]:
    """The scopes that a user may see and act in. Every screen and action is limited by this."""
    if user.is_superuser:
        return Scope.objects.all()
    return Scope.objects.filter(pk__in=ScopeGrant.objects.filter(user=user.pk).values("scope"))
