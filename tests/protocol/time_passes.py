"""Leases and waits run on the database's clock, so a test moves their deadlines instead of sleeping."""

from datetime import timedelta

from django.db.models import F

from apps.adapter.hold_recovery import holds
from apps.outbox.models import Delivery

LONG = timedelta(days=1)


def lookups_fall_due(scope):
    holds(scope).update(looked_up_at=F("created_at") - LONG)


def leases_run_out(reservations):
    reservations.exclude(lease_expires_at=None).update(lease_expires_at=F("created_at") - LONG)


def publishers_time_out(scope):
    Delivery.objects.filter(scope=scope).update(lease_expires_at=F("lease_expires_at") - LONG)
