from django.db import models

from apps.core.models import Scope


class Milestone(models.Model):
    """A sequence that Timetabler was seen to have published, and that the adapter has yet to reach."""

    scope = models.OneToOneField(Scope, on_delete=models.PROTECT, related_name="+")
    sequence = models.BigIntegerField()
    seen_at = models.DateTimeField()
