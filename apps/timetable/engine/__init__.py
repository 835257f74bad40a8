"""The link to the Scheduling Engine: requests go out, and responses come back, over Kafka."""
