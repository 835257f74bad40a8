"""What a request would do to each date of a booking. It only reads, so a preview and a write share it."""
