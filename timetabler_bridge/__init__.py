"""What needs no Django: wire shapes, ports, Kafka clients, file readers, the launcher and acceptance."""

from timetabler_bridge import renames as renames
