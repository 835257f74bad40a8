import os

from celery import shared_task
from msgspec.structs import asdict

from apps.core.audit import Operator, audit_alone
from apps.core.models import Side
from apps.deployment.cluster import read_cluster, settings_fingerprint

PROBE_ANSWERED = "deploy.probe_answered"


@shared_task(name="apps.cutover.tasks.answer_probe")
def answer_probe(nonce: str) -> None:
    """Say who we are and what we can reach. The answer is a row, which proves the database too."""
    # In a forking pool, the process that supervisor knows is our parent.
    pids = [os.getpid(), os.getppid()]
    answer = {"pids": pids, "settings": settings_fingerprint(), **asdict(read_cluster())}
    audit_alone(None, Side.TIMETABLER, PROBE_ANSWERED, nonce, by=Operator("publisher"), **answer)
