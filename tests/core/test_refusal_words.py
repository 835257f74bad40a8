"""A refusal is a sentence for a person, and a problem document for a script."""

import json
from datetime import UTC, date, datetime
from io import StringIO
from zoneinfo import ZoneInfo

import pytest
from django.core.management import CommandError, call_command, load_command_class

from apps.core.admin.names import names_in, with_names
from tests.support import location, staff, write
from timetabler_bridge.dates_in_words import day_in_words, period_in_words, weekdays_in_words
from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import ActivityState
from timetabler_bridge.words import listed

PATTERN = {"weeks": [1], "days": ["mon"], "start": "09:00", "minutes": 60}


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"pattern": PATTERN | {"minutes": 1441}}, "pattern.minutes: Must be at most 1440"),
        ({"pattern": PATTERN | {"minutes": 0}}, "pattern.minutes: Must be at least 1"),
        ({"pattern": PATTERN | {"minutes": "x"}}, "pattern.minutes: Must be a whole number"),
        ({"pattern": PATTERN | {"days": ["mo"]}}, "pattern.days[0]: 'mo' is not one of the choices"),
        ({"pattern": PATTERN | {"days": ["mon"] * 8}}, "pattern.days: Must have at most 7 entries"),
        ({"pattern": PATTERN | {"start": "9"}}, "pattern.start: Must be a time of day, as HH:MM"),
        ({"pattern": {}}, "pattern.weeks: Is required"),
        ({"name": None}, "name: Is required"),
        ({"name": ""}, "name: Must not be empty"),
        ({"name": "x" * 501}, "name: Must have at most 500 characters"),
        ({"term": []}, "term: Must be text or null"),
        ({"room": "R"}, "room: Is an unknown field"),
        ({"skip": ["8 Feb"]}, "skip[0]: Must be a date such as 2027-02-01"),
        (
            {"occurrences": [{"start": "2027-02-01T09:00:00"}]},
            "occurrences[0].start: Must end in Z or an offset from UTC",
        ),
    ],
)
def test_a_value_that_is_refused_gets_a_sentence(state, said):
    with pytest.raises(Invalid) as refusal:
        parse_value({"name": "Algebra"} | state, ActivityState)
    assert str(refusal.value) == said


def test_a_message_gets_names_for_its_references(scope):
    write(scope, location("B 1", name="Great Hall"), staff("s1", name="Tutor 1"))
    message = "location:B 1 (staff:s1) is archived, as is location:gone. The booking: none."
    said = "Great Hall (Tutor 1) is archived, as is gone. The booking: none."
    assert with_names(message, names_in(scope)) == said


@pytest.mark.parametrize(
    ("start", "end", "said"),
    [
        ("2027-02-08T09:00", "2027-02-08T11:00", "Mon 8 Feb 2027, 09:00 to 11:00"),
        ("2027-06-07T21:00", "2027-06-07T23:00", "Mon 7 Jun 2027, 22:00 to 24:00"),
        ("2027-02-08T22:00", "2027-02-09T01:00:30", "Mon 8 Feb 2027, 22:00 to Tue 9 Feb 2027, 01:00:30"),
        ("2027-10-31T00:30", "2027-10-31T01:30", "Sun 31 Oct 2027, 01:30 to 01:30 GMT"),
    ],
)
def test_a_period_is_said_by_the_wall_clock(start, end, said):
    instants = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (start, end))
    assert period_in_words(*instants, ZoneInfo("Europe/London")) == said


def test_days_and_lists_are_said_in_words():
    assert day_in_words(date(2027, 3, 1)) == "Mon 1 Mar 2027"
    assert weekdays_in_words(["fri", "mon", "wed"]) == "Mondays, Wednesdays and Fridays"
    assert (listed([]), listed(["a"])) == ("", "a")


@pytest.mark.parametrize("command", ["reconcile", "bootstrap_resources", "flags"])
def test_a_refused_command_prints_its_problem_document_only_with_json(db, command):
    printed = StringIO()
    for options in ([], ["--json"]):
        with pytest.raises(CommandError, match="not_found"):
            call_command(command, "--scope", "nowhere", *options, stdout=printed)
    problem = json.loads(printed.getvalue())
    assert (problem["code"], problem["status"]) == ("not_found", 404)
    assert "nowhere" in problem["detail"]


def test_arguments_that_cannot_be_parsed_get_a_problem_document_too(capsys):
    with pytest.raises(SystemExit, match="2"):
        load_command_class("apps.reconciliation", "reconcile").run_from_argv(
            ["manage", "reconcile", "--json"]
        )
    printed = capsys.readouterr()
    problem = json.loads(printed.out)
    assert problem["code"] == "invalid"
    assert "--scope" in problem["detail"]
    assert "usage:" in printed.err
