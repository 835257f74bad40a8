"""Running a plan: record it, take its steps in order, stop at the first failure, and keep the evidence."""

import secrets
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct, convert
from msgspec.structs import replace

from timetabler_bridge import evidence
from timetabler_bridge.acceptance.checker.facts import BookingStore, Facts, TimetablerStore, Told
from timetabler_bridge.acceptance.client import Client
from timetabler_bridge.acceptance.errors import AcceptanceError, expect
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.measurements import Sample, sampling
from timetabler_bridge.acceptance.relay import Relay, relaying
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.acceptance.witnesses import Deliveries, Inspection, Topic, inspect_both
from timetabler_bridge.launcher import output

TIMEZONE = "Europe/London"
OPERATOR = ("--operator", "acceptance", "--reason", "Acceptance run")
MAX_DETAIL_CHARACTERS = 2000
PLAN_FILE, JOURNAL_FILE, STEPS_FILE = "plan.json", "journal.jsonl", "steps.jsonl"

Checker = Callable[[Facts], Mapping[str, Sequence[str]]]


class Record(Struct):
    """What a run sets out to do, written before its first step."""

    run_id: str
    profile: Literal["quick", "full"]
    commit: str
    plan: evidence.Plan

    def with_settings(self, **settings: int | str) -> "Record":
        return replace(self, plan=replace(self.plan, settings=self.plan.settings | settings))


@dataclass(frozen=True)
class Step:
    """After a `checked` step, the invariants are checked in the scopes used since the last check."""

    id: str
    kind: str
    title: str
    action: Callable[["Run"], None]
    checked: bool = True


class Run:
    """One run against one target. Making it refuses production, and changes nothing."""

    def __init__(self, target: Target, folder: Folder, record: Record, checker: Checker) -> None:
        self.target, self.folder, self.record, self._checker = target, folder, record, checker
        self.id = record.run_id
        self.before = self.after = inspect_both(target)
        self.started_at = datetime.now(UTC)
        self.step_id = ""
        self.deadlocks = 0
        self.results: list[evidence.StepResult] = []
        self.figures: dict[str, dict[str, int]] = {}
        self.violations: dict[str, list[str]] = {}
        self.findings: Counter[str] = Counter()
        self.clients: dict[str, Client] = {}
        self.told: list[Told] = []
        self.facts: dict[str, Facts] = {}
        self.samples: list[Sample] = []
        self.unsampled = threading.Lock()  # Hold it to time something finer than a sample's own cost.
        # The step that made each change set, by scope and sequence.
        self.made_by: dict[tuple[str, int], str] = {}
        self.cleanup = ExitStack()
        self._unchecked: set[str] = set()
        self._deliveries = Deliveries(self.topic("change-sets"))
        self._commands = Deliveries(self.topic("booking-commands"))

    # For steps

    @cached_property
    def relay(self) -> Relay:
        """A go-between for port calls, which listens from its first use until the run ends."""
        return self.cleanup.enter_context(relaying(self.target.peer_urls, scope_prefix=self.id))

    def topic(self, name: str) -> Topic:
        return Topic(self.target.kafka, self.before[0].topics[name], key_prefix=self.id)

    def setting(self, name: str) -> int:
        return int(self.record.plan.settings[name])

    def scope(self, name: str) -> Client:
        """Return the client of one of the run's own scopes, which is made on first use."""
        key = f"{self.id}-{name}"
        if key not in self.clients:
            secret = self.target.install_key("create_scope", key, "--timezone", TIMEZONE, "--sandbox")
            self.clients[key] = Client(key, api_key=secret, urls=self.target.urls, journal=self.journal)
            self.cleanup.callback(self.clients[key].close)
        self.clients[key].step = self.step_id
        self._unchecked.add(key)
        return self.clients[key]

    def operate(self, side: str, command: str, client: Client, *arguments: str) -> dict[str, object]:
        """Run an audited management command in a scope."""
        return dict(self.target.manage(side, command, "--scope", client.scope, *OPERATOR, *arguments))

    def reconcile(self, scope: str) -> None:
        """Compare a whole scope with the product's own reconciliation, and repair nothing."""
        report = self.target.manage("booking", "reconcile", "--scope", scope, check=False)
        found = {kind: report[kind] for kind in ("missing", "stale", "orphaned")}
        self.findings.update(found)
        expect(f"The findings in {scope}", found, dict.fromkeys(found, 0))
        expect(f"The watermark of {scope}", report["watermark"], self.clients[scope].position().captured)

    def note(self, **figures: int) -> None:
        self.figures.setdefault(self.step_id, {}).update(figures)

    @contextmanager
    def draining(self) -> Iterator[None]:
        """Time a block that ends with the mirror caught up. A step keeps its longest."""
        started = time.monotonic()
        yield
        longest = self.figures.get(self.step_id, {}).get("drain_ms", 0)
        self.note(drain_ms=max(longest, round(1000 * (time.monotonic() - started))))

    def inspect(self, scopes: Sequence[str] = ()) -> list[Inspection]:
        """Look at both sides, and add up their deadlocks. PostgreSQL forgets its count if it crashes."""
        earlier, self.after = self.after, inspect_both(self.target, scopes)
        for was, now in zip(earlier, self.after, strict=True):
            self.deadlocks += now.deadlocks - (was.deadlocks if was.deadlocks <= now.deadlocks else 0)
        return self.after

    def gather(self, scopes: Sequence[str]) -> dict[str, Facts]:
        """Hear all three witnesses about each scope."""
        source, mirror = self.inspect(scopes)
        delivered = self._deliveries.refreshed()
        commands = self._commands.refreshed()
        return {
            scope: Facts(
                TIMEZONE,
                [told for told in self.told if told.scope == scope],
                delivered[scope],
                convert(source.scopes[scope], TimetablerStore),
                convert(mirror.scopes[scope], BookingStore),
                commands[scope],
            )
            for scope in scopes
        }

    def check(self, scopes: Sequence[str]) -> None:
        """Check the invariants. A violation stands for the rest of the run, whatever happens later."""
        for scope, facts in self.gather(scopes).items():
            self.facts[scope] = facts
            for name, found in self._checker(facts).items():
                self.violations.setdefault(name, []).extend(f"{scope}: {each}" for each in found)
        self._unchecked -= set(scopes)
        if broken := [f"{name} ({found[0]})" for name, found in self.violations.items() if found]:
            raise AcceptanceError(f"Broken: {'; '.join(broken)}")

    # For plans

    def execute(self, steps: Sequence[Step]) -> None:
        self.folder.write(PLAN_FILE, self.record)
        self.started_at = datetime.now(UTC)
        with self.cleanup, sampling(self.target, self.samples, self.unsampled):
            for step in steps:
                if not self._take(step):
                    self._keep_evidence()
                    return

    def invariant_results(self) -> list[evidence.InvariantResult]:
        """An invariant has passed only if it was checked after the last change."""
        held: evidence.Result = "not_run" if self._unchecked else "passed"
        return [
            evidence.InvariantResult(name, "failed" if found else held, _detail("; ".join(found)))
            for name, found in self.violations.items()
        ]

    def _take(self, step: Step) -> bool:
        self.step_id, started = step.id, time.monotonic()
        failure = None
        try:
            with output.step(f"{step.id} {step.title}"):
                step.action(self)
                self._settle()
                if step.checked and self._unchecked:
                    self.check(sorted(self._unchecked))
        except (Exception, KeyboardInterrupt) as error:
            failure = str(error) if isinstance(error, output.LauncherError) else type(error).__name__
            output.console.print(f"✗ {step.id} {step.title}\n  {failure}", style="red")
            (self.folder.logs / "failure.log").write_text(traceback.format_exc())
        self.note(duration_ms=round(1000 * (time.monotonic() - started)))
        outcome: evidence.Result = "passed" if failure is None else "failed"
        result = evidence.StepResult(step.id, step.kind, outcome, _detail(failure), self.figures[step.id])
        self.results.append(result)
        self.folder.append(STEPS_FILE, result)
        return failure is None

    def _settle(self) -> None:
        for scope, client in self.clients.items():
            if client.step == self.step_id:
                with self.draining():
                    client.drain()
                for sequence in range(1, client.drained_sequence + 1):
                    self.made_by.setdefault((scope, sequence), self.step_id)

    def _keep_evidence(self) -> None:
        """Look at what a failure left, and repair nothing. The target may be in no state to answer."""
        attempts: list[Callable[[], object]] = [lambda: self.target.save_logs(self.folder.logs)]
        if self._unchecked:
            attempts.append(lambda: self.check(sorted(self._unchecked)))
        attempts.append(lambda: self.folder.write("stored.json", self.after))
        for attempt in attempts:
            try:
                attempt()
            except Exception as error:
                output.console.print(f"  After the failure: {error}", style="yellow")

    def journal(self, told: Told) -> None:
        self.told.append(told)
        self.folder.append(JOURNAL_FILE, told)


def finish(run: Run) -> None:
    """Check before reconciling, so that nothing could mend what the checker should see."""
    run.check(list(run.clients))
    with ThreadPoolExecutor() as pool:
        list(pool.map(run.reconcile, run.clients))
    run.note(compared=sum(len(facts.booking.mirrors) for facts in run.facts.values()))


FINAL = Step("FINAL", "end_to_end", "Every scope checked and reconciled", finish)


def new_record(
    *,
    profile: Literal["quick", "full"],
    commit: str,
    version: str,
    steps: Sequence[Step],
    settings: Mapping[str, int],
    limits: Sequence[evidence.Limit],
) -> Record:
    now = datetime.now(UTC)
    planned = [evidence.PlannedStep(step.id, step.kind, step.title) for step in steps]
    plan = evidence.Plan(version, now, planned, list(limits), dict(settings))
    return Record(f"run-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}", profile, commit, plan)


def _detail(text: str | None) -> str:
    return (text or "").replace("\0", "")[:MAX_DETAIL_CHARACTERS]
