"""The fields of a table of classes or of bookings, and the headings by which each is known."""

from dataclasses import replace

from timetabler_bridge.files.headings import TableKind

# The headings of Syllabus Plus, TimeEdit, UniTime and plain English. Of two in one file, the earlier wins.
USUAL = {
    "id": "id, activity id, event id, class id, reservation id, booking id, session id, host key, "
    "external id, unique id, uid",
    "name": "name, activity name, activity, event name, class name, class, event, title, session, "
    "course name, module name, course title, module title, course, module, subject, summary, "
    "course code, module code, description",
    "locations": "locations, allocated location name, allocated locations, location, location name, room, "
    "rooms, room name, room id, room number, venue, venues, classroom",
    "building": "building, building name, building code, bldg",
    "staff": "staff, allocated staff name, allocated staff, staff name, staff member, teacher, teachers, "
    "instructor, instructors, instructor sponsor, lecturer, lecturers, tutor, tutors, personnel, person",
    "day": "day, days, scheduled days, scheduled day, day of week, day of the week, days of week, weekday, "
    "weekdays, meeting days, days of the week, meeting pattern",
    "weeks": "weeks, teaching week pattern, week pattern, scheduled weeks, teaching weeks, week numbers, "
    "week",
    "date": "date, dates, activity dates individual, begin date, start date, first date, meeting date, "
    "scheduled start date",
    "end_date": "end date, last date, scheduled end date",
    "start": "start, start time, scheduled start time, begin time, published start, starts, begin, begins, "
    "from, time from, time, times, allocated start",
    "end": "end, end time, scheduled end time, published end, finish, finish time, ends, to, time to, "
    "until, allocated end",
    "duration": "duration, length, minutes, mins, duration minutes, duration mins, duration min, "
    "duration hours, duration hrs, duration h",
    "share_key": "share key",
}
CLASSES = TableKind(
    USUAL,
    required=(("name", "id"), ("start",)),
    lists=("locations", "building", "staff"),
    keys=("id", "share_key"),
    exact=("date", "end_date", "start", "end", "duration"),
)

BOOKINGS = replace(
    CLASSES,
    usual={
        **USUAL,
        "id": f"booking id, booking ref, booking reference, booking number, reference, ref, {USUAL['id']}",
        "name": "title, event title, event name, event, booking title, booking name, meeting title, "
        "meeting name, subject, summary, purpose, meeting, booking, brief description, " + USUAL["name"],
        "locations": f"{USUAL['locations']}, resource, resources, resource name, space, spaces, space name, "
        "room booked, facility",
        "staff": USUAL["staff"].removesuffix(", person"),
        "date": f"{USUAL['date']}, event date",
        "end_date": f"{USUAL['end_date']}, repeat until, repeats until",
        "start": f"{USUAL['start']}, event start, booking start, start date time, starts at",
        "end": f"{USUAL['end']}, event end, booking end, end date time, ends at",
        "organiser": "organiser, organizer, organiser name, organizer name, meeting organiser, "
        "meeting organizer, booked for, booked by, contact name, contact, requested by, requester, "
        "requestor, booker, host, owner, created by, person, name",
        "email": "email, email address, organiser email, organizer email, contact email, booked by email, "
        "booker email, requester email, requestor email, owner email, mail",
        "status": "status, booking status, event status, confirmation status, approval status, state",
        "cancelled": "cancelled, canceled, is cancelled, is canceled",
        "repeat": "repeat, repeats, repeat type, recurrence, recurring, frequency",
    },
    row_by_row=True,
)
