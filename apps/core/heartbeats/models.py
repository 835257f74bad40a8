from django.db import models


class Heartbeat(models.Model):
    """When a kind of process was last at work. Its copies share the row, since any one can do the work."""

    process = models.CharField(max_length=32, primary_key=True)
    recorded_at = models.DateTimeField(help_text="By the database's clock, which also tells its age.")

    class Meta:
        default_permissions = ()
