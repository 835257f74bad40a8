import os
from contextlib import suppress

from celery import shared_task
from django.db import transaction
from msgspec.structs import asdict

from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError
from apps.core.models import Flags, Scope, Side
from apps.core.waking import sole_turn, wake_on_commit
from apps.cutover.cluster import read_cluster, settings_fingerprint
from apps.cutover.ingress import follow_timetabler_ingress
from apps.cutover.models import StepRecord
from apps.cutover.procedures import perform_queued

PROBE_ANSWERED = "deploy.probe_answered"


@shared_task
def answer_probe(nonce: str) -> None:
    """Say who we are and what we can reach. The answer is a row, which proves the database too."""
    # In a forking pool, the process that supervisor knows is our parent.
    answer = {
        "pids": [os.getpid(), os.getppid()],
        "settings": settings_fingerprint(),
        **asdict(read_cluster()),
    }
    with transaction.atomic():
        audit(None, Side.TIMETABLER, PROBE_ANSWERED, nonce, by=Operator("publisher"), **answer)


@shared_task
def perform_queued_step(scope_id: int) -> None:
    with sole_turn("cutover", scope_id) as is_ours, suppress(BridgeError):  # The record holds the refusal.
        if is_ours:
            perform_queued(Scope.objects.get(pk=scope_id))


@shared_task
def sweep_queued_steps() -> None:
    for record in StepRecord.objects.filter(outcome=StepRecord.Outcome.QUEUED):
        wake_on_commit(perform_queued_step, record.scope_id)


@shared_task
def sweep_ingress() -> None:
    with sole_turn("ingress") as is_ours:
        admitting = Flags.objects.filter(side=Side.BOOKING, reverse_delivery=True).select_related("scope")
        for flags in admitting if is_ours else ():
            follow_timetabler_ingress(flags.scope)
