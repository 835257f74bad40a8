"""An outside consumer follows one scope, and prints each member once. Needs kafka-python and rfc8785.

python read_changes.py HOST:PORT timetabler.change-sets.v1 SCOPE [LAST_SEQUENCE]
"""

import hashlib
import json
import sys

import rfc8785
from kafka import KafkaConsumer


def change_sets(servers, topic, scope, applied=0):
    """Yield each change set after `applied`. Store its sequence in the same transaction as its effects."""
    consumer = KafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    for record in consumer:
        if record.key != scope.encode():
            continue
        envelope = json.loads(record.value)
        claimed = envelope.pop("transaction_hash")
        if hashlib.sha256(rfc8785.dumps(envelope)).hexdigest() != claimed:
            sys.exit(f"The record at offset {record.offset} does not match its hash.")
        if envelope["source_sequence"] <= applied:
            continue  # Delivery is at least once.
        if envelope["source_sequence"] != applied + 1:
            sys.exit(f"Change set {applied + 1} is missing. Start again from GET outbox/snapshot.")
        applied += 1
        yield envelope


if __name__ == "__main__":
    for change_set in change_sets(*sys.argv[1:4]):
        for member in change_set["members"]:
            print(change_set["source_sequence"], member["event_type"], member["aggregate_id"], flush=True)
        if [str(change_set["source_sequence"])] == sys.argv[4:]:
            break
