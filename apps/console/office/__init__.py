"""The timetabling office's pages: week grids, clashes, free rooms and bookings."""
