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
            ],
            options={
                "verbose_name": "reconciliation run",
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
                        choices=[("missing", "Missing"), ("stale", "Stale"), ("orphaned", "Orphaned")],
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
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["scope", "-started_at"], name="reconciliation_by_time"),
        ),
    ]
