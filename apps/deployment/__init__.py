"""Timetabler's deploy step, its supervised publisher, and the Kafka diagnostic."""
