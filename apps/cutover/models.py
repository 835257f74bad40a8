from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.models import Scope, Scoped, Side
from timetabler_bridge.evidence import Report
from timetabler_bridge.evidence.seal import open_report


class Evidence(Scoped):
    """A sealed completion report, as it was imported. A trigger refuses updates and deletes."""

    phase = models.IntegerField()
    profile = models.CharField(max_length=16)
    run_id = models.CharField(max_length=100)
    digest = models.CharField(max_length=64)
    finished_at = models.DateTimeField()
    document = models.BinaryField()
    imported_by = models.TextField()
    imported_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "completion report"
        constraints = [models.UniqueConstraint(fields=["scope", "digest"], name="evidence_once")]

    def __str__(self) -> str:
        return f"Phase {self.phase}, run {self.run_id}"

    def open(self) -> Report:
        """The seal is checked at every reading, so nothing rests on the columns beside it."""
        return open_report(bytes(self.document), key=settings.BRIDGE_EVIDENCE_KEY)


class Approval(models.Model):
    """One person's approval of one report, for one side. A trigger refuses updates and deletes."""

    evidence = models.ForeignKey(Evidence, on_delete=models.PROTECT, related_name="approvals", db_index=False)
    side = models.CharField(max_length=16, choices=Side)
    approver = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    reason = models.TextField()
    approved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["evidence", "side"], name="approval_one_per_side"),
            models.UniqueConstraint(fields=["evidence", "approver"], name="approval_one_per_person"),
        ]


class Gate(Scope):
    """A scope, as the gate screen shows it."""

    class Meta:
        proxy = True
        default_permissions = ("view",)
        verbose_name = "evidence gate"


class Cutover(Scope):
    """A scope, as the cutover screen shows it."""

    class Meta:
        proxy = True
        default_permissions = ("view",)


class Step(models.TextChoices):
    """Cutover's steps in order, and then rollback's, which ends in one of the last two."""

    GATES = "gates", "Check the gates"
    PAUSE = "pause", "Pause both sides"
    DRAIN = "drain", "Drain"
    RECONCILE = "reconcile", "Reconcile"
    VERIFY = "verify", "Verify that nothing clashes"
    SEED = "seed", "Seed the ledger"
    ENFORCE_TIMETABLER = "enforce_timetabler", "Enforce on Timetabler"
    ENFORCE_BOOKING = "enforce_booking", "Enforce on Resource Booking"
    INGRESS_ON = "ingress_on", "Turn reverse delivery on"
    CANARY = "canary", "Try the canary"
    OPEN = "open", "Open resources"
    ROLLBACK_PAUSE = "rollback_pause", "Pause for a rollback"
    SETTLE = "settle", "Settle holds and workflows"
    INGRESS_OFF = "ingress_off", "Turn reverse delivery off"
    RESUME = "resume", "Resume"
    MIRROR_ONLY = "mirror_only", "Return to mirror-only"

    @property
    def word(self) -> str:
        return self.value.removeprefix("rollback_").replace("_", "-")

    @property
    def command(self) -> str:
        return f"{'cutover' if self in CUTOVER else 'rollback'} {self.word}"


CUTOVER = list(Step)[: Step.values.index(Step.ROLLBACK_PAUSE)]
ROLLBACK = list(Step)[len(CUTOVER) :]


class StepRecord(Scoped):
    """One try at a step. It is written before the work starts, so that a crash leaves a trace."""

    class Outcome(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        BLOCKED = "blocked"  # By clashes.
        FAILED = "failed"
        INTERRUPTED = "interrupted"

    step = models.CharField(max_length=32, choices=Step)
    outcome = models.CharField(max_length=16, choices=Outcome)
    operator = models.TextField()
    reason = models.TextField()
    correlation_id = models.CharField(max_length=200)
    message = models.TextField(blank=True)
    details = models.JSONField(default=dict)
    attested = models.JSONField(default=dict, help_text="What both sides said of themselves at its end.")
    leads_on = models.BooleanField(
        default=False, db_default=False, help_text="Its worker takes the later steps too."
    )
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "cutover step"
        indexes = [models.Index(fields=["scope", "id"], name="step_in_order")]

    def __str__(self) -> str:
        return self.get_step_display()

    @property
    def by(self) -> Operator:
        return Operator(self.operator, self.reason)


class Recovery(Scoped):
    """One recovery from a restore. It keeps what its first try decided and found, for any later try."""

    enforces = models.BooleanField(help_text="The scope was cut over, so it ends enforcing, with no gate.")
    patterns = models.JSONField(default=list, help_text="The resources to open again.")
    report = models.JSONField(default=dict)
    waits_at_floor = models.BigIntegerField(null=True, help_text="Set while an operator mends clashes.")
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["scope", "id"], name="recovery_in_order")]

    def note(self, heading: str, entries: Iterable[str]) -> None:
        self.report[heading] = sorted({*self.report.get(heading, ()), *entries})
        self.save()
