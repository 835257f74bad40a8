import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models

from apps.core.db import keep_history


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="id")),
                ("name", models.CharField(max_length=500)),
                ("term", models.CharField(max_length=200, null=True)),
                ("share_key", models.CharField(max_length=200, null=True)),
                (
                    "locations",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=200), default=list, size=None
                    ),
                ),
                (
                    "staff",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=200), default=list, size=None
                    ),
                ),
                ("pattern", models.JSONField(null=True)),
                ("occurrences", models.JSONField(default=list)),
                (
                    "source",
                    models.CharField(
                        blank=True, help_text="The import that made it, if any.", max_length=200
                    ),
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
            ],
            options={
                "verbose_name_plural": "activities",
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["locations"], name="activity_by_location"
                    ),
                    django.contrib.postgres.indexes.GinIndex(fields=["staff"], name="activity_by_staff"),
                    models.Index(fields=["scope", "term"], name="activity_by_term"),
                    models.Index(fields=["scope", "source"], name="activity_by_source"),
                ],
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="activity_key_once")],
            },
        ),
        migrations.CreateModel(
            name="Location",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="id")),
                ("name", models.CharField(max_length=500)),
                ("capacity", models.IntegerField(null=True)),
                ("exclusive", models.BooleanField(default=True)),
                ("archived", models.BooleanField(default=False)),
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
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="location_key_once")],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("request_id", models.CharField(max_length=200)),
                ("request_hash", models.CharField(max_length=64)),
                (
                    "outcome",
                    models.CharField(
                        choices=[("applied", "Applied"), ("no_op", "No Op"), ("rejected", "Rejected")],
                        max_length=16,
                    ),
                ),
                (
                    "reason",
                    models.CharField(blank=True, help_text="The error code of a rejection.", max_length=64),
                ),
                ("source_sequence", models.BigIntegerField(null=True)),
                ("origin", models.CharField(max_length=32)),
                ("actor", models.TextField()),
                ("correlation_id", models.CharField(max_length=200)),
                ("lock_wait_ms", models.IntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "indexes": [
                    models.Index(
                        condition=models.Q(("outcome", "rejected")),
                        fields=["scope", "request_id"],
                        name="receipt_rejected",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("outcome", "rejected"), _negated=True),
                        fields=("scope", "request_id"),
                        name="receipt_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Staff",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="id")),
                ("name", models.CharField(max_length=500)),
                ("archived", models.BooleanField(default=False)),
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
                "verbose_name": "staff member",
                "verbose_name_plural": "staff",
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="staff_key_once")],
            },
        ),
        migrations.CreateModel(
            name="Term",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="id")),
                ("name", models.CharField(max_length=500)),
                ("first_day", models.DateField()),
                ("weeks", models.IntegerField()),
                (
                    "breaks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DateField(), default=list, size=None
                    ),
                ),
                (
                    "closed",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DateField(), default=list, size=None
                    ),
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
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="term_key_once")],
            },
        ),
        migrations.CreateModel(
            name="EngineRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("request_id", models.CharField(max_length=200)),
                ("problem_hash", models.CharField(max_length=64)),
                (
                    "delivery_id",
                    models.UUIDField(help_text="The same on every attempt to send it.", unique=True),
                ),
                ("correlation_id", models.CharField(max_length=200)),
                ("actor", models.TextField()),
                ("payload", models.BinaryField()),
                ("accepted_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.IntegerField(default=0)),
                ("last_error", models.CharField(blank=True, max_length=100)),
                (
                    "next_attempt_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
                ("trace_parent", models.TextField(blank=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("sent_at", None)),
                        fields=["scope", "id"],
                        name="enginerequest_unsent",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("scope", "request_id"), name="enginerequest_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="EngineResponse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "correlation_id",
                    models.CharField(blank=True, help_text="From the record's header.", max_length=200),
                ),
                ("request_id", models.CharField(blank=True, max_length=200)),
                (
                    "receipt",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="timetable.receipt",
                    ),
                ),
                (
                    "record",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="engine_response",
                        to="core.heldrecord",
                    ),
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
                ("trace_parent", models.TextField(blank=True)),
            ],
            options={
                "indexes": [models.Index(fields=["scope", "request_id"], name="engineresponse_by_request")],
            },
        ),
        migrations.CreateModel(
            name="Owner",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="activity")),
                ("fencing_token", models.BigIntegerField()),
                (
                    "edited_token",
                    models.BigIntegerField(
                        default=0, help_text="The token of the last edit made in Timetabler."
                    ),
                ),
                (
                    "booking_version",
                    models.BigIntegerField(help_text="The booking's version in its last command.", null=True),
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
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="owner_once")],
                "verbose_name": "mapping",
            },
        ),
        migrations.CreateModel(
            name="ReservationReceipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reservation_id", models.CharField(max_length=200)),
                ("outcome", models.CharField(max_length=16)),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("source_sequence", models.BigIntegerField(null=True)),
                ("correlation_id", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                "constraints": [
                    models.UniqueConstraint(
                        fields=("reservation_id", "scope"), name="reservation_receipt_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.CharField(max_length=100)),
                ("filename", models.CharField(max_length=255, verbose_name="file")),
                ("content", models.BinaryField()),
                ("options", models.BinaryField()),
                ("preview", models.JSONField()),
                ("uploaded_by", models.TextField()),
                ("uploaded_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("applied_at", models.DateTimeField(null=True)),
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
                "verbose_name": "import",
                "indexes": [models.Index(fields=["scope", "id"], name="upload_by_scope")],
            },
        ),
        keep_history(
            "timetable_enginerequest",
            [
                "scope_id",
                "request_id",
                "problem_hash",
                "delivery_id",
                "correlation_id",
                "actor",
                "payload",
                "accepted_at",
            ],
        ),
    ]
