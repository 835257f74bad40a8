"""Leases and waits run on the database's clock, so a test moves their deadlines instead of sleeping."""

from datetime import timedelta

from django.db.models import F

from apps.adapter.hold_recovery import holds
from apps.outbox.models import Delivery

LONG = timedelta(days=30)


def lookups_fall_due(scope):
    holds(scope).update(looked_up_at=F("created_at") - LONG)


def leases_run_out(reservations, *, for_good=True):
    """Unless it is for good, a booking's request is still young enough for its lease to be renewed."""
    past = F("created_at") - LONG
    leased = reservations.exclude(lease_expires_at=None)
    leased.update(lease_expires_at=past, created_at=past if for_good else F("created_at"))


def publishers_time_out(scope):
    Delivery.objects.filter(scope=scope).update(lease_expires_at=F("lease_expires_at") - LONG)
