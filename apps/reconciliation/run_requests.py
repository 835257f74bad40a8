from django.db import transaction

from apps.core.audit import Operator, audit
from apps.core.models import Scope, Side
from apps.core.task_dispatch import dispatch_on_commit
from apps.reconciliation.models import Run
from apps.reconciliation.reconciler import new_run
from apps.reconciliation.tasks import run_reconciliation


def request_run(*, scope: Scope, action: Run.Action, by: Operator) -> Run:
    """Queue a report, repair or seed for a worker, since a web request cannot wait for one.

    Repeating the request while its run is still queued gives that run.
    """
    with transaction.atomic():
        Scope.objects.select_for_update(no_key=True).get(pk=scope.pk)
        queued = Run.objects.filter(scope=scope, action=action, state=Run.State.QUEUED)
        if run := queued.filter(operator=by.name, reason=by.reason).first():
            return run
        run = new_run(scope, action, by, Run.State.QUEUED)
        audit(scope, Side.BOOKING, "reconciliation.request", run.pk, by=by, requested=action)
        dispatch_on_commit(run_reconciliation, run.pk)
    return run
