"""What the three Kafka consumers share."""
