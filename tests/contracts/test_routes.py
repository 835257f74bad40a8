"""The OpenAPI document, against the service that it describes."""

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from apps.core.keys import create_key
from tests.enforcing import enforce, pump
from tests.support import OPERATOR, activity, booking, location, write

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
WINDOW = {"from": "2027-02-01T00:00", "to": "2027-02-02T00:00"}


@pytest.fixture
def served(transactional_db, api, scope):
    """The schema, bound to the real WSGI handler and to a scope with something in it."""
    write(scope, location("R", capacity=10))
    enforce(scope)
    write(scope, activity("A", "R", at=("2027-02-01T12:00", "2027-02-01T13:00")), request_id="known")
    api.put("bookings/known", booking("location:R"))
    pump(scope)
    headers = {"Authorization": f"Bearer {create_key(scope=scope, name='k', rights=['all'], by=OPERATOR)}"}
    return schemathesis.openapi.from_wsgi("/api/v1/schema", WSGIHandler(), headers=headers), headers


def test_generated_requests_get_documented_answers(served):
    schema, headers = served
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 20
    for operation in operations:

        @settings(max_examples=5, phases=[Phase.generate])
        @given(operation.as_strategy())
        def answers(case):
            case.call_and_validate(headers=headers, checks=CHECKS)

        answers()


def test_real_answers_fit_their_schemas(served, api):
    """Generated ids are all unknown, so the successful replies are checked with ids that exist."""
    schema, headers = served
    workflow = api.get("workflows/known").json()["id"]
    for path, parameters in {
        "bookings": {},
        "bookings/{id}": {"path_parameters": {"id": "known"}},
        "workflows/{id}": {"path_parameters": {"id": workflow}},
        "reservations/{id}": {"path_parameters": {"id": workflow}},
        "timetable/receipts/{request_id}": {"path_parameters": {"request_id": "known"}},
        "outbox/change-sets/{sequence}": {"path_parameters": {"sequence": 3}},
        "outbox/snapshot": {},
        "occupancy": {"query": WINDOW | {"titles": "true"}},
    }.items():
        case = schema[f"/api/v1/{path}"]["GET"].Case(**parameters)
        assert case.call_and_validate(headers=headers, checks=CHECKS).status_code == 200, path
