"""The base of the three Kafka consumers: the loop, the runner and parked records."""
