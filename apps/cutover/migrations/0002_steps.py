import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0004_journeys"),
        ("cutover", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StepRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "step",
                    models.CharField(
                        choices=[
                            ("gates", "Check the gates"),
                            ("pause", "Pause both sides"),
                            ("drain", "Drain"),
                            ("reconcile", "Reconcile"),
                            ("verify", "Verify that nothing clashes"),
                            ("seed", "Seed the ledger"),
                            ("enforce_timetabler", "Enforce on Timetabler"),
                            ("enforce_booking", "Enforce on Resource Booking"),
                            ("ingress_on", "Turn ingress on"),
                            ("canary", "Try the canary"),
                            ("open", "Open resources"),
                            ("rollback_pause", "Pause for a rollback"),
                            ("settle", "Settle holds and workflows"),
                            ("ingress_off", "Turn ingress off"),
                            ("resume", "Resume"),
                            ("mirror_only", "Return to mirror-only"),
                        ],
                        max_length=32,
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("blocked", "Blocked"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        max_length=16,
                    ),
                ),
                ("operator", models.TextField()),
                ("reason", models.TextField()),
                ("correlation_id", models.CharField(max_length=200)),
                ("message", models.TextField(blank=True)),
                ("details", models.JSONField(default=dict)),
                (
                    "attested",
                    models.JSONField(
                        default=dict, help_text="What both sides said of themselves at its end."
                    ),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "verbose_name": "cutover step",
                "indexes": [models.Index(fields=["scope", "id"], name="step_in_order")],
            },
        ),
    ]
