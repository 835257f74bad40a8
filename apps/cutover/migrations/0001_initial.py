import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from apps.core.db import keep_history


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Gate",
            fields=[],
            options={
                "verbose_name": "evidence gate",
                "proxy": True,
                "default_permissions": ("view",),
            },
            bases=("core.scope",),
        ),
        migrations.CreateModel(
            name="Evidence",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("phase", models.IntegerField()),
                ("profile", models.CharField(max_length=16)),
                ("run_id", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64)),
                ("finished_at", models.DateTimeField()),
                ("document", models.BinaryField()),
                ("imported_by", models.TextField()),
                ("imported_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "verbose_name": "completion report",
                "constraints": [models.UniqueConstraint(fields=("scope", "digest"), name="evidence_once")],
            },
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "side",
                    models.CharField(
                        choices=[("timetabler", "Timetabler"), ("booking", "Resource Booking")], max_length=16
                    ),
                ),
                ("reason", models.TextField()),
                ("approved_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "approver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "evidence",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="cutover.evidence",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("evidence", "side"), name="approval_one_per_side"),
                    models.UniqueConstraint(fields=("evidence", "approver"), name="approval_one_per_person"),
                ],
            },
        ),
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
        migrations.CreateModel(
            name="Cutover",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view",),
            },
            bases=("core.scope",),
        ),
        keep_history("cutover_evidence"),
        keep_history("cutover_approval"),
    ]
