"""Loading a list of rooms: reading its rows, finding the room of each, and writing what differs."""
