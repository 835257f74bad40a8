"""msgspec's reasons for refusing a value, as sentences for somebody who has typed it."""

import re

from timetabler_bridge import states

KINDS = {
    "array": "a list",
    "bool": "true or false",
    "date": "a date",
    "datetime": "a date and time",
    "float": "a number",
    "int": "a whole number",
    "null": "null",
    "object": "an object",
    "str": "text",
}
BOUNDS = {"<=": "at most", ">=": "at least", "<": "less than", ">": "more than"}
FORMS = {
    repr(states.ID_PATTERN): "Must not hold control characters",
    repr(states.TEXT_PATTERN): "Must not hold a NUL character",
    repr(states.CLOCK_PATTERN): "Must be a time of day, as HH:MM",
}
BEGINNINGS = {
    "Object missing required field": "Is required",
    "Object contains unknown field": "Is an unknown field",
    "Invalid RFC3339 encoded datetime": "Must be a date and time such as 2027-02-01T09:00:00Z",
    "Invalid RFC3339 encoded date": "Must be a date such as 2027-02-01",
    "Invalid RFC3339 encoded time": "Must be a time of day such as 09:00:00",
    "Expected `datetime` with a timezone": "Must end in Z or an offset from UTC",
}
OUT_OF_BOUNDS = re.compile(r"Expected `(?P<kind>\w+)`(?P<length> of length)? (?P<sign>[<>]=?) (?P<limit>\S+)")
WRONG_KIND = re.compile(r"Expected `(?P<kinds>[\w |]+)`, got `(?P<given>\w+)`")
WRONG_FORM = re.compile(r"Expected `str` matching regex (?P<form>.*)", re.DOTALL)
NO_CHOICE = re.compile(r"Invalid (?:enum )?value (?P<value>.*)", re.DOTALL)


def as_sentence(message: str) -> str:
    """Any other message is one of ours, from a shape's own check, and is a sentence already."""
    if found := OUT_OF_BOUNDS.fullmatch(message):
        bound = f"{BOUNDS[found['sign']]} {found['limit']}"
        if not found["length"]:
            return f"Must be {bound}"
        if bound == "at least 1":
            return "Must not be empty"
        return f"Must have {bound} {'characters' if found['kind'] == 'str' else 'entries'}"
    if found := WRONG_KIND.fullmatch(message):
        kinds = [KINDS.get(kind, kind) for kind in found["kinds"].split(" | ")]
        return "Is required" if found["given"] == "null" else f"Must be {' or '.join(kinds)}"
    if found := WRONG_FORM.fullmatch(message):
        return FORMS.get(found["form"], f"Must match {found['form']}")
    if found := NO_CHOICE.fullmatch(message):
        return f"{found['value']} is not one of the choices"
    return next((said for start, said in BEGINNINGS.items() if message.startswith(start)), message)
