import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models

from apps.core.db import keep_history


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0001_initial"),
        ("timetable", "0001_initial"),
    ]

    operations = [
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
            ],
            options={
                "indexes": [models.Index(fields=["scope", "request_id"], name="engineresponse_by_request")],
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
