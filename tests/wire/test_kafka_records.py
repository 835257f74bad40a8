"""What other systems' producers may leave on a topic that we read."""

import struct
import uuid
from contextlib import closing

import crc32c
import pytest
from django.conf import settings
from kafka import KafkaProducer, TopicPartition

from tests.support import eventually, read_topic
from tests.wire.faults import FETCH
from timetabler_bridge.kafka import Record
from timetabler_bridge.kafka.clients import UnreadableBatch

# Where a batch's fields begin, counted from its start.
LENGTH, CHECKSUM, ATTRIBUTES, LAST_OFFSET_DELTA, RECORDS = 8, 17, 21, 23, 61
FIRST_VALUE = RECORDS + 6


def outsider(**options):
    return closing(KafkaProducer(bootstrap_servers=settings.BRIDGE_KAFKA.bootstrap_servers, **options))


def send_batch(producer, topic, *values):
    for value in values:
        producer.send(topic, value)
    producer.flush()


def values_in(topic):
    return [record.value for record in read_topic(topic)]


def test_every_codec_is_read(topic):
    sent = []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        # A batch is compressed only if that makes it smaller. Some decoders stop at 1 MiB.
        sent.append(codec.encode() * 400_000)
        with outsider(compression_type=codec, max_request_size=4_000_000) as producer:
            send_batch(producer, topic, sent[-1])

    assert values_in(topic) == sent


def test_a_transaction_is_seen_only_once_it_commits(topic):
    with outsider(transactional_id=uuid.uuid4().hex) as producer:
        producer.init_transactions()
        for value, end in (
            (b"aborted", producer.abort_transaction),
            (b"committed", producer.commit_transaction),
        ):
            producer.begin_transaction()
            send_batch(producer, topic, value)
            assert values_in(topic) == []
            end()

    assert eventually(lambda: values_in(topic)) == [b"committed"]


def spoil(reply, fault):
    """Damage the batch whose first value is `spoilt`, as a disk or a newer producer might."""
    if (found := reply.find(b"spoilt")) < 0:
        return reply
    reply, start = bytearray(reply), found - FIRST_VALUE
    end = start + LENGTH + 4 + struct.unpack_from(">i", reply, start + LENGTH)[0]
    place, byte = {
        "checksum": (FIRST_VALUE, 0),
        "header": (LAST_OFFSET_DELTA, 0x7F),
        "unknown codec": (ATTRIBUTES + 1, 7),
        "not lz4": (ATTRIBUTES + 1, 3),
        "not zstd": (ATTRIBUTES + 1, 4),
    }[fault]
    reply[start + place] = byte
    if fault not in ("checksum", "header"):
        struct.pack_into(">I", reply, start + CHECKSUM, crc32c.crc32c(reply[start + ATTRIBUTES : end]))
    return reply


@pytest.mark.parametrize("fault", ["checksum", "header", "unknown codec", "not lz4", "not zstd"])
def test_a_batch_that_cannot_be_read_is_named_and_can_be_passed(fault, topic, relay):
    with outsider(linger_ms=10_000) as producer:
        for batch in ([b"before"], [b"spoilt", b"lost with it"], [b"after"]):
            send_batch(producer, topic, *batch)
    relay.edit = lambda request, reply: spoil(reply, fault) if request == FETCH else reply
    read = []

    def reads_to_the_end():
        try:
            read.extend(Record.from_poll(consumer.poll(timeout_ms=100)))
        except UnreadableBatch as batch:
            with pytest.raises(UnreadableBatch):  # It is never passed unasked.
                eventually(lambda: consumer.poll(timeout_ms=100))
            read.append(batch.record)
            consumer.seek(batch.partition, batch.next_offset)
        return read and read[-1].value == b"after"

    with closing(relay.kafka.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        eventually(reads_to_the_end)

    # A header that gives no credible end is passed one offset at a time, so that no sound record is.
    assert [record.offset for record in read] == ([0, 1, 2, 3] if fault == "header" else [0, 1, 3])
    assert (read[0].value, read[1].key, b"lost with it" in read[1].value) == (b"before", b"", True)
