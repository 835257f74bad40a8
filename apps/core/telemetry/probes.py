"""Probes for a supervisor and a load balancer. They need no key, and tell nothing about the site."""

import functools
from contextlib import closing

from django.db import Error, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, JsonResponse


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Only PostgreSQL and its schema gate readiness. Without Redis or Kafka, work is accepted and waits."""
    try:
        # On a frozen server a kept connection waits for ever, and probes would take up every thread.
        with closing(connection.copy()) as fresh:
            fresh.ensure_connection()
        applied = MigrationRecorder(connection).applied_migrations()
    except Error:
        return JsonResponse({"status": "database_unavailable"}, status=503)
    if not _newest_migrations() <= applied.keys():
        return JsonResponse({"status": "migrations_pending"}, status=503)
    return JsonResponse({"status": "ok"})


@functools.cache
def _newest_migrations() -> frozenset[tuple[str, str]]:
    return frozenset(MigrationLoader(None).graph.leaf_nodes())
