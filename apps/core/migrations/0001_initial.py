import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models

from apps.core.db import keep_history


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Scope",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                ("timezone", models.CharField(max_length=64)),
                ("sandbox", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "ordering": ["key"],
            },
        ),
        migrations.CreateModel(
            name="HeldRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("consumer", models.CharField(max_length=32)),
                ("topic", models.CharField(max_length=255)),
                ("partition", models.IntegerField()),
                ("offset", models.BigIntegerField()),
                ("key", models.BinaryField()),
                ("payload", models.BinaryField()),
                ("size", models.IntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("sequence", models.BigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("parked", "Parked"),
                            ("quarantined", "Quarantined"),
                            ("processed", "Processed"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="parked",
                        max_length=16,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("held_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("scope"),
                        models.F("consumer"),
                        models.F("state"),
                        models.OrderBy(models.F("id"), nulls_first=True),
                        condition=models.Q(("state__in", ["parked", "quarantined"])),
                        name="heldrecord_open",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("consumer", "topic", "partition", "offset", "sha256"), name="heldrecord_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Flags",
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
                (
                    "mode",
                    models.CharField(
                        choices=[
                            ("mirror_only", "Mirror Only"),
                            ("paused", "Paused"),
                            ("enforcing", "Enforcing"),
                        ],
                        default="mirror_only",
                        max_length=16,
                    ),
                ),
                (
                    "capture",
                    models.BooleanField(
                        default=True, help_text="Timetabler records its changes in the outbox."
                    ),
                ),
                (
                    "publication",
                    models.BooleanField(default=False, help_text="Timetabler sends the outbox to Kafka."),
                ),
                (
                    "activation_approved",
                    models.BooleanField(default=False, help_text="Publication has been approved."),
                ),
                (
                    "engine_responses",
                    models.BooleanField(default=True, help_text="Timetabler applies engine responses."),
                ),
                (
                    "application",
                    models.BooleanField(default=True, help_text="Resource Booking applies change sets."),
                ),
                (
                    "reverse_delivery",
                    models.BooleanField(default=False, help_text="Bookings may reach Timetabler."),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
                (
                    "seeded",
                    models.BooleanField(
                        default=False, help_text="The side has not been mirror-only since that seed."
                    ),
                ),
                (
                    "token_floor",
                    models.BigIntegerField(
                        default=0, help_text="The last seed's token. Every owner has at least it."
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "flags",
                "constraints": [models.UniqueConstraint(fields=("scope", "side"), name="flags_one_per_side")],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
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
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("action", models.CharField(max_length=64)),
                ("subject", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("correlation_id", models.CharField(max_length=200)),
                ("details", models.JSONField(default=dict)),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "audit entries",
                "indexes": [
                    models.Index(fields=["scope", "-at"], name="audit_by_time"),
                    models.Index(
                        condition=models.Q(
                            ("action__startswith", "booking."),
                            ("action__startswith", "reservation."),
                            _connector="OR",
                        ),
                        fields=["subject"],
                        name="audit_by_booking",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("action__startswith", "booking."),
                            ("action__startswith", "reservation."),
                            _connector="OR",
                        ),
                        fields=["correlation_id"],
                        name="audit_by_correlation",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                (
                    "rights",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=32), size=None
                    ),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
                    ),
                ),
            ],
            options={
                "verbose_name": "API key",
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("revoked_at", None)),
                        fields=("scope", "name"),
                        name="apikey_one_live_per_name",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Alert",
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
                ("name", models.CharField(max_length=64)),
                ("subject", models.TextField(blank=True)),
                (
                    "severity",
                    models.CharField(choices=[("warning", "Warning"), ("high", "High")], max_length=16),
                ),
                ("details", models.JSONField(default=dict)),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resolved_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("resolved_at", None)),
                        fields=("scope", "side", "name", "subject"),
                        name="alert_open_once",
                        nulls_distinct=False,
                    )
                ],
            },
        ),
        migrations.RunSQL(
            """
            CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' cannot be rewritten';
            END $$
            """,
            "DROP FUNCTION refuse_rewrite",
        ),
        keep_history("core_auditentry"),
        keep_history("core_scope", ["key", "timezone", "sandbox"]),
        keep_history("core_heldrecord", ["key", "payload", "sha256"]),
    ]
