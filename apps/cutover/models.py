from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from apps.core.models import Scope, Scoped, Side
from timetabler_bridge.evidence import Report, open_report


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
    """One owner's word, for one side, on one report. A trigger refuses updates and deletes."""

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
