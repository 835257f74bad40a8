"""The fields of a table of classes, and the headings by which each is known."""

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
