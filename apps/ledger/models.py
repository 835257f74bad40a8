from django.contrib.postgres.constraints import ExclusionConstraint
from django.contrib.postgres.fields import ArrayField, DateTimeRangeField, RangeOperators
from django.contrib.postgres.indexes import GistIndex
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from apps.core.models import Scoped


class Claimable(Scoped):
    """A resource as the ledger knows it. Whoever would claim it locks this row first."""

    key = models.CharField(max_length=220)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="claimable_once")]


class Reservation(Scoped):
    """A hold on all that some owners want, until Timetabler's receipt says what became of it."""

    class State(models.TextChoices):
        HELD = "held"
        CONFIRMED = "confirmed"
        RELEASED = "released"

    class Origin(models.TextChoices):
        TIMETABLER = "timetabler"
        BOOKING = "booking"
        API = "api", "API"

    key = models.CharField("id", max_length=200)
    fencing_token = models.BigIntegerField(unique=True)
    origin = models.CharField(max_length=16, choices=Origin)
    state = models.CharField(max_length=16, choices=State, default=State.HELD)
    owners = ArrayField(models.CharField(max_length=240))
    wishes_hash = models.CharField(max_length=64)
    correlation_id = models.CharField(max_length=200)
    created_at = models.DateTimeField(db_default=Now())
    lease_expires_at = models.DateTimeField(null=True, help_text="A booking's cancellation has no lease.")

    looked_up_at = models.DateTimeField(
        db_default=Now(), help_text="When Timetabler was last asked about it."
    )
    lookups = models.IntegerField(default=0)
    last_error = models.CharField(max_length=64, blank=True)

    closed_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True, help_text="From Timetabler's receipt.")
    reason = models.CharField(max_length=64, blank=True)
    source_sequence = models.BigIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "scope"], name="reservation_once")]
        indexes = [
            models.Index(
                fields=["scope", "looked_up_at"], condition=Q(state="held"), name="reservation_held"
            ),
            models.Index(fields=["correlation_id"], name="reservation_by_correlation"),
            models.Index(
                fields=["scope", "source_sequence"],
                condition=Q(source_sequence__isnull=False),
                name="reservation_by_commit",
            ),
        ]

    def __str__(self) -> str:
        return self.key


class Ownership(Scoped):
    """The token of an owner's confirmed claims. Whoever would replace them locks this row first."""

    owner = models.CharField(max_length=240)
    fencing_token = models.BigIntegerField(db_default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "owner"], name="ownership_once")]


class Claim(Scoped):
    """An owner's right to a resource for a time: held by a reservation or, with none, confirmed."""

    resource = models.ForeignKey(Claimable, on_delete=models.PROTECT, related_name="+", db_index=False)
    owner = models.CharField(max_length=240)
    holder = models.CharField(
        max_length=240, help_text="The share key if there is one, and otherwise the owner."
    )
    during = DateTimeRangeField()
    hold = models.ForeignKey(
        Reservation, on_delete=models.PROTECT, null=True, related_name="claims", db_index=False
    )

    class Meta:
        constraints = [
            ExclusionConstraint(
                name="claims_never_overlap",
                expressions=[
                    ("resource", RangeOperators.EQUAL),
                    ("during", RangeOperators.OVERLAPS),
                    ("holder", RangeOperators.NOT_EQUAL),
                ],
                condition=Q(hold=None),
            )
        ]
        indexes = [
            models.Index(fields=["scope", "owner"], name="claim_by_owner"),
            models.Index(fields=["hold"], condition=Q(hold__isnull=False), name="claim_by_hold"),
            GistIndex(
                fields=["resource", "during"], condition=Q(hold__isnull=False), name="claim_held_by_time"
            ),
        ]
