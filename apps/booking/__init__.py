"""Bookings, and all that reads or changes them.

Start at `bookings.py`, which takes one request in one transaction. A request comes as one of the `bodies`.
`planning` turns it into `slots`, the `aggregate` records them, and `commands` or `local_claims` claims them.
When Timetabler's change set comes back, `acknowledgements` confirms them.

People come in through `api`, `admin` (the console) and `self_service`. The last two share `forms`, and a
self-service user's request goes through `own_bookings`, which applies `rules` and asks for `approvals`.
Each other package says in its `__init__.py` what it is for.
"""
