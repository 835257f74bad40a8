"""The shared booking forms, cut down to one room and the user's own bookings."""
