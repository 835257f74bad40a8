from django.db import transaction

from apps.core.alerts import resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow, or_not_found
from apps.core.models import Scope
from apps.core.telemetry.correlation import current_correlation_id
from apps.outbox.models import ChangeSet, Replay
from apps.outbox.notifications import notify_on_commit
from apps.outbox.publisher import DEAD_LETTER_ALERT


def replay_change_set(*, scope: Scope, side: str, sequence: int, by: Operator) -> Replay:
    """Have the publisher send a change set again: the same bytes, under the same id and sequence.

    A failed one gets a new retry budget. A published one is sent once more, which repairs a consumer
    that missed it and changes nothing for one that did not. Repeating the request while it is
    still pending gives the same replay.
    """
    with transaction.atomic():
        stream = ChangeSet.objects.select_for_update().defer("payload").filter(scope=scope, side=side)
        missing = f"The scope has no change set {sequence}."
        change_set = or_not_found(stream.filter(sequence=sequence).first(), missing)
        if not change_set.attempts:
            raise NotAllowedNow(f"Change set {sequence} has not been tried yet. It will be sent in its turn.")
        found = change_set.status
        asked = change_set.replays.filter(outcome=Replay.Outcome.PENDING, operator=by.name, reason=by.reason)
        if found != ChangeSet.Status.DEAD_LETTER and (replay := asked.first()):
            return replay
        if found != ChangeSet.Status.PUBLISHED:
            change_set.status = ChangeSet.Status.RETRYING
            change_set.failures, change_set.next_attempt_at = 0, None
            change_set.save(update_fields=["status", "failures", "next_attempt_at"])
            resolve_alert(scope, side, DEAD_LETTER_ALERT)
        replay = change_set.replays.create(
            scope=scope,
            side=side,
            operator=by.name,
            reason=by.reason,
            correlation_id=current_correlation_id(),
        )
        audit(scope, side, "replay.request", sequence, by=by, replay=replay.pk, status=found)
        notify_on_commit(scope.pk, side)
    return replay
