import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[("report", "Report"), ("repair", "Repair"), ("seed", "Seed")], max_length=16
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("complete", "Complete"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("operator", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("watermark", models.BigIntegerField(null=True)),
                (
                    "source_sequence",
                    models.BigIntegerField(help_text="Where Timetabler was when the run began.", null=True),
                ),
                (
                    "compared",
                    models.IntegerField(
                        default=0, help_text="Aggregates in the snapshot, tombstones included."
                    ),
                ),
                ("missing", models.IntegerField(default=0)),
                ("stale", models.IntegerField(default=0)),
                ("orphaned", models.IntegerField(default=0)),
                ("error", models.CharField(blank=True, max_length=64)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("progressed_at", models.DateTimeField(auto_now=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
                ("ambiguous", models.IntegerField(default=0)),
                ("stuck", models.IntegerField(default=0)),
            ],
            options={
                "verbose_name": "reconciliation run",
                "indexes": [models.Index(fields=["scope", "-started_at"], name="reconciliation_by_time")],
            },
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("missing", "Missing"),
                            ("stale", "Stale"),
                            ("orphaned", "Orphaned"),
                            ("ambiguous", "Ambiguous"),
                            ("stuck", "Stuck"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("no_mirror", "There is no mirror"),
                            ("older_version", "The mirror has an older version"),
                            ("unknown_version", "The mirror has a version that Timetabler did not send"),
                            ("content", "The mirror differs at the same version"),
                            ("projection", "The resource or its allocations differ from the mirror"),
                            ("deleted_at_source", "Timetabler has deleted it"),
                            ("unknown_at_source", "Timetabler never had it"),
                            ("no_activity", "The activity is gone, with no tombstone"),
                            ("no_claim", "The ledger lacks some of its claims"),
                            ("uncaptured", "The activity differs from its last change set"),
                            ("claims", "The ledger has other claims"),
                            ("ledger_token", "The ledger has another token"),
                            ("occurrence", "The booking's occurrence differs"),
                            ("expired_hold", "The lease has run out with nothing committed"),
                            ("no_owner", "The claims belong to nothing on either side"),
                            ("unreadable", "The activity's row is not a valid state"),
                            ("ledger_ahead", "The ledger has a commit that Timetabler lacks"),
                            ("unknown_booking", "Timetabler never had this confirmed occurrence"),
                            ("no_booking", "The activity's booking is gone"),
                            ("booking_behind", "Timetabler has a later version of the booking"),
                            ("receipt", "The receipt contradicts the ledger"),
                            ("unsettled", "Timetabler has decided, and the hold remains"),
                            ("dead_command", "The command is a dead letter"),
                            ("unsent_command", "The command has not been published"),
                            ("lost_command", "The command was published, and has no receipt"),
                            ("lost_cancellation", "The cancellation was published, and has no receipt"),
                            ("no_echo", "The echo has not been applied"),
                            ("open_workflow", "The workflow is over, and still open"),
                        ],
                        max_length=32,
                    ),
                ),
                ("aggregate_type", models.TextField()),
                ("aggregate_id", models.TextField()),
                ("source_version", models.BigIntegerField(null=True)),
                ("source_sequence", models.BigIntegerField(null=True)),
                ("mirror_version", models.BigIntegerField(null=True)),
                ("repaired", models.BooleanField(default=False)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="reconciliation.run",
                    ),
                ),
                (
                    "evidence",
                    models.JSONField(default=dict, help_text="Tokens and ids, and why a repair was refused."),
                ),
            ],
        ),
    ]
