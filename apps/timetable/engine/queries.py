from django.db.models import Case, OuterRef, QuerySet, Subquery, When

from apps.core.models import Scope
from apps.timetable.models import EngineRequest, EngineResponse, Receipt


def _answers(scope: Scope, request_id: str | OuterRef) -> QuerySet[EngineResponse]:
    """A request's responses, with the one that counts first: a rejection yields to any other."""
    rejected_last = Case(When(receipt__outcome=Receipt.Outcome.REJECTED, then=1), default=0)
    return EngineResponse.objects.filter(scope=scope, request_id=request_id).order_by(rejected_last, "-pk")


def response_receipt(scope: Scope, request_id: str) -> Receipt | None:
    """Return what became of the engine's answer, whatever else has been written under the same id."""
    response = _answers(scope, request_id).select_related("receipt").first()
    return response.receipt if response else None


def requests_with_outcomes(scope: Scope) -> QuerySet[EngineRequest]:
    """A scope's requests, each with its response's `outcome`, which is null while it is in flight."""
    outcome = Subquery(_answers(scope, OuterRef("request_id")).values("receipt__outcome")[:1])
    return EngineRequest.objects.filter(scope=scope).defer("payload").annotate(outcome=outcome)
