import json

from apps.core.flags import set_flags
from apps.core.models import HeldRecord, Side
from apps.timetable.models import Receipt
from tests.support import OPERATOR, change_sets, location, record, request_body


def body(request_id, *changes):
    """A response's bytes. With no changes given it renames one room after itself, so that order shows."""
    changes = changes or [location("B1", name=request_id)]
    return json.dumps(request_body(*changes, request_id=request_id)).encode()


def response(scope, request_id, *changes):
    return record(scope.key, body(request_id, *changes))


def submit(api, request_id, **problem):
    return api.post("timetable/engine-requests", {"request_id": request_id, "problem": problem})


def look_up(api, request_id):
    return api.get(f"timetable/engine-requests/{request_id}").json()


def switch(scope, *, on):
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, engine_responses=on)


def applied(scope):
    return list(change_sets(scope).values_list("request_id", flat=True))


def receipts(scope):
    rows = Receipt.objects.filter(scope=scope).order_by("pk")
    return list(rows.values_list("request_id", "outcome", "reason"))


def states(scope):
    return list(HeldRecord.objects.filter(scope=scope).order_by("pk").values_list("state", flat=True))
