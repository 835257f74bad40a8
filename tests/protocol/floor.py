"""Rooms within rooms, and closed time, worked out with nothing of the product."""

from datetime import datetime

FIELDS = {"location": "locations", "staff": "staff"}


def floor_of(resource, parts):
    """Give a resource and all that is beneath it. `parts` has the ids that each room lists, by its key."""
    beneath = (floor_of(f"location:{id}", parts) for id in parts.get(resource, ()))
    return {resource}.union(*beneath)


def minutes_of(periods):
    def minute(text):
        return int(datetime.fromisoformat(text).timestamp()) // 60

    return {each for period in periods for each in range(minute(period["start"]), minute(period["end"]))}


def trespasses(before, changed):
    """List the activities of a change set that gain a minute on some floor that is closed for that minute.

    Both arguments are states by key. A room that is merged away goes on as the one that takes its id as an
    alias, so what moves with it gains nothing. Nor does what passes between a class and its changed dates.
    """
    after = {key: state for key, state in (before | changed).items() if state}
    parts = {key: state.get("parts", ()) for key, state in after.items()}
    heirs = {
        gone: key
        for key, state in after.items()
        for alias in state.get("aliases", ())
        if changed.get(gone := f"{key.partition(':')[0]}:{alias}", True) is None
    }

    def covered(resources, periods):
        minutes = minutes_of(periods)
        return {(spot, minute) for each in resources for spot in floor_of(each, parts) for minute in minutes}

    def used(activity):
        if not activity:
            return set()
        named = [f"{kind}:{id}" for kind, field in FIELDS.items() for id in activity[field]]
        return covered([heirs.get(each, each) for each in named], activity["occurrences"])

    def class_of(key, state):
        return f"activity:{state['replaces']['activity']}" if state and state.get("replaces") else key

    def gained(key):
        whole = class_of(key, changed[key])
        family = [state for each, state in before.items() if each == key or class_of(each, state) == whole]
        return used(changed[key]).difference(*map(used, family))

    closed = set().union(*(covered([key], state.get("closures", ())) for key, state in after.items()))
    activities = [key for key in changed if key.startswith("activity:")]
    return [key for key in activities if gained(key) & closed]
