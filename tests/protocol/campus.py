"""The state machine's rooms, hours and choices."""

from datetime import date

from hypothesis import strategies as st

from tests.protocol.network import FATES
from tests.support import (
    activity,
    location,
    staff,
)

DAYS = (date(2027, 2, 1), date(2027, 2, 8))
HOURS = (("09:00", "10:00"), ("10:00", "11:00"), ("09:30", "10:30"))
# Three rooms in a row. Either pair of neighbours opens into one, and so do all three.
RESOURCES = {
    "R": location("R"),
    "S": location("S"),
    "U": location("U"),
    "RS": location("RS", parts=["R", "S"]),
    "SU": location("SU", parts=["S", "U"]),
    "hall": location("hall", parts=["RS", "U"]),
    "online": location("online", exclusive=False),
    "T": staff("T"),
}
# What each room's parts may become. Some of these make a cycle with others, and are refused.
LAYOUTS = {
    "R": (["U"], [], ["S"], ["hall"]),
    "RS": (["R"], ["R", "S"], ["R", "S", "U"], []),
    "SU": (["U"], ["S", "U"], ["R", "U"], ["U", "online"]),
    "hall": (["U"], ["RS", "U"], ["RS", "SU"], ["R", "S"]),
}
CLOSED_HOURS = (("09:00", "11:00"), ("09:00", "09:30"), ("10:00", "10:15"))

days = st.sampled_from(DAYS)
hours = st.sampled_from(HOURS)
places = st.sampled_from(
    [("R",), ("RS",), ("S",), ("SU",), ("hall",), ("U",), ("R", "T"), ("S", "online"), ("hall", "R")]
)
divisible = st.sampled_from(["RS", "SU", "hall", "R"])
likely_free = st.sampled_from([("11:00", "12:00"), ("12:00", "13:00"), *HOURS[1:]])
booking_ids = st.sampled_from("ab")
activity_ids = st.sampled_from(["A", "B", f"booking:a/{DAYS[0]}", f"booking:b/{DAYS[0]}"])
class_ids = st.sampled_from("AB")
share_keys = st.sampled_from([None, "joint"])
any_one = st.integers(0, 5)
fates = st.lists(st.sampled_from(FATES), max_size=2)
# A write's calls are its reserve and its confirm. Most are held up, so that others run in between.
write_fates = st.sampled_from([["reply waits"], ["arrives", "waits"], ["reply waits", "late"]]) | fates


def times(day, hours):
    return [f"{day}T{hour}" for hour in hours]


def keys_of(place):
    return [f"{kind_of(id)}:{id}" for id in place]


def lesson(id, place, day, hours, share_key=None):
    rooms, tutors = [id for id in place if id != "T"], [id for id in place if id == "T"]
    return activity(id, *rooms, staff=tutors, at=times(day, hours), share_key=share_key)


def weekly(id, place, hours):
    change = lesson(id, place, DAYS[0], hours)
    change["state"]["occurrences"] += lesson(id, place, DAYS[1], hours)["state"]["occurrences"]
    return change


def kind_of(id):
    return RESOURCES[id]["type"]
