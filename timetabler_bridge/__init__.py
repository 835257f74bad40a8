"""What needs no Django: the wire contract, the ports, Kafka clients and the launcher."""
