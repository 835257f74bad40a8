"""Resource Booking's commands: taking them from Kafka, and committing each at most once."""
