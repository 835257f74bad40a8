"""Several web servers, publishers and adapters share twenty scopes over a partitioned topic."""

import json
import socket
import subprocess
from collections import defaultdict
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.live import http_client, repeating
from tests.support import activity, eventually, location, read_topic, request_body
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings
from timetabler_bridge.launcher.application import application_processes

TOPIC = "timetabler.change-sets.v1"
SCOPES = [f"campus-{number}" for number in range(20)]
DEAD_LETTERED, QUARANTINED, *HEALTHY = SCOPES
MAKE_SCOPES = f"""
import json
from apps.core.audit import Operator
from apps.core.scopes import create_scope
options = dict(timezone="Europe/London", sandbox=True, by=Operator("test"))
print(json.dumps({{key: create_scope(key=key, **options)[1] for key in {SCOPES}}}))
"""
INBOX = "SELECT key, sequence FROM adapter_inboxentry e JOIN core_scope s ON s.id = scope_id ORDER BY e.id"
# As if the broker had refused the stream's next change set until its budget was spent.
DEAD_LETTER = f"""
    UPDATE outbox_changeset SET status = 'dead_letter', attempts = 1
    WHERE scope_id = (SELECT id FROM core_scope WHERE key = '{DEAD_LETTERED}')
"""


class Site:
    """The stack, more copies of its processes, and a client that spreads its writes over the web servers."""

    def __init__(self, stack, folder, cleanup):
        self.stack, self.folder, self.cleanup = stack, folder, cleanup
        self.keys = json.loads(stack.manage("shell", "--no-imports", "-c", MAKE_SCOPES).stdout)
        self.http = cleanup.enter_context(http_client())
        self.addresses, self.told = [stack.timetabler_url], defaultdict(list)
        self.logs = {name: stack.log_path(name) for name in ("web", "publisher", "adapter")}

    def add(self, kind, name):
        [process] = (p for p in application_processes(self.stack.home, self.stack.state) if p.name == kind)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            address = f"127.0.0.1:{spare.getsockname()[1]}"
        renamed = {f"{kind}@%h": f"{name}@%h"}
        environment = {**process.environment, "BRIDGE_BIND": address}
        self.logs[name] = self.folder / name
        with self.logs[name].open("w") as log:
            command = [renamed.get(word, word) for word in process.command]
            child = subprocess.Popen(command, cwd=process.folder, env=environment, stdout=log, stderr=log)
        self.cleanup.enter_context(child)
        self.cleanup.callback(child.terminate)
        if kind == "web":
            eventually(lambda: "Booting worker" in self.logs[name].read_text())
            self.addresses.append(f"http://{address}")
        return child

    def write(self, scope):
        number = len(self.told[scope])
        reply = self.http.post(
            f"{self.addresses[number % len(self.addresses)]}/api/v1/timetable/changes",
            json=request_body(location(f"R{number}"), activity("A", f"R{number}")),
            headers={"Authorization": f"Bearer {self.keys[scope]}"},
        )
        self.told[scope].append(reply.json()["source_sequence"])

    def occupied(self, scope):
        reply = self.http.get(
            f"{self.addresses[-1]}/api/v1/occupancy?from=2027-01-01&to=2028-01-01",
            headers={"Authorization": f"Bearer {self.keys[scope]}"},
        )
        return [row["resource"] for row in reply.json()["results"]]

    def scopes_served(self, name, event):
        lines = self.logs[name].read_text().split("\n")[:-1]
        return {json.loads(line)["scope"] for line in lines if f'"{event}"' in line} & set(SCOPES)

    def sql(self, statement):
        with psycopg.connect(self.stack.variables()["BRIDGE_DATABASE_URL"]) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def applied(self):
        inbox = self.sql(INBOX)
        return {scope: [sequence for key, sequence in inbox if key == scope] for scope in SCOPES}

    def wait_until_mirrored(self, scopes):
        told = {scope: len(self.told[scope]) for scope in scopes}
        eventually(lambda: all(len(done) >= told.get(scope, 0) for scope, done in self.applied().items()))


@pytest.fixture
def site(stack, tmp_path):
    with ExitStack() as cleanup:
        yield Site(stack, tmp_path, cleanup)


def test_order_holds_through_rebalances_and_blocked_scopes_stop_no_other(stack, site):
    stack.stop("publisher")
    site.write(DEAD_LETTERED)
    site.sql(DEAD_LETTER)
    stack.start("publisher")
    with closing(KafkaBroker(KafkaSettings(stack.kafka))) as broker:
        broker.send(topic=TOPIC, key=QUARANTINED, value=b"not a change set", headers={})
    site.add("web", "web-2")

    with repeating(lambda number: site.write(SCOPES[number % len(SCOPES)])):
        eventually(lambda: site.scopes_served("adapter", "change_set_applied") == set(HEALTHY))
        # Idle publishers take tasks in turn, so two that start together can each keep to half the scopes.
        # The second joins once the first has served them all: whichever it serves has changed hands.
        site.add("publisher", "publisher-2")
        doomed = site.add("adapter", "adapter-2")
        site.add("adapter", "adapter-3")
        eventually(lambda: site.scopes_served("publisher-2", "change_set_published") & set(HEALTHY))
        for name in ("adapter-2", "adapter-3"):
            eventually(lambda name=name: site.scopes_served(name, "change_set_applied"))
        doomed.kill()
        doomed.wait()
        written = len(site.told[SCOPES[-1]])
        eventually(lambda: len(site.told[SCOPES[-1]]) > written + 1)
        site.wait_until_mirrored(HEALTHY)
    site.wait_until_mirrored(HEALTHY)
    assert site.applied() == {DEAD_LETTERED: [], QUARANTINED: []} | {s: site.told[s] for s in HEALTHY}
    # Only a rebalance out of order would have left a gap, and so a held record.
    held = site.sql("SELECT DISTINCT convert_from(key, 'utf8') FROM core_heldrecord")
    assert {key for (key,) in held} & set(SCOPES) == {QUARANTINED}

    stack.manage("replay", "--scope", DEAD_LETTERED, "--sequence", "1", "--operator", "a", "--reason", "b")
    [bad] = stack.manage_json("quarantine", "--scope", QUARANTINED)["quarantined"]
    stack.manage("quarantine", "--dismiss", bad["id"], "--reason", "Not a change set")
    site.wait_until_mirrored(SCOPES)

    records = [record for record in read_topic(TOPIC, kafka=KafkaSettings(stack.kafka)) if record.headers]
    for scope, applied in site.applied().items():
        ours = [json.loads(record.value) for record in records if record.key == scope.encode()]
        first_copies = list(dict.fromkeys(envelope["source_sequence"] for envelope in ours))
        assert site.told[scope] == first_copies == applied == list(range(1, len(applied) + 1))
        assert site.occupied(scope) == [f"location:R{len(applied) - 1}"]
    assert len({record.partition for record in records if record.key.decode() in SCOPES}) > 3
    for kind, event in (("web", "timetable_written"), ("publisher", "change_set_published")):
        assert site.scopes_served(kind, event) & site.scopes_served(f"{kind}-2", event)
