"""The office's booking forms, cut down to one room and the user's own bookings. They share their logic."""
