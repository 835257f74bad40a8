import django.db.models.deletion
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
            name="ChangeSet",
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
                ("sequence", models.BigIntegerField()),
                ("transaction_id", models.UUIDField(unique=True)),
                ("transaction_hash", models.CharField(max_length=64)),
                ("origin", models.CharField(max_length=32)),
                ("request_id", models.CharField(blank=True, max_length=200)),
                ("correlation_id", models.CharField(max_length=200)),
                ("member_count", models.IntegerField()),
                ("size", models.IntegerField()),
                ("payload", models.BinaryField()),
                ("captured_at", models.DateTimeField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("retrying", "Retrying"),
                            ("dead_letter", "Dead Letter"),
                            ("published", "Published"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                (
                    "failures",
                    models.IntegerField(default=0, help_text="Failed attempts since the last replay."),
                ),
                ("last_error", models.CharField(blank=True, max_length=100)),
                ("next_attempt_at", models.DateTimeField(null=True)),
                ("published_at", models.DateTimeField(null=True)),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.scope",
                    ),
                ),
                ("trace_parent", models.CharField(blank=True, db_default="", max_length=55)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scope", "side", "sequence"), name="changeset_sequence_once"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("sequence__gt", 0)), name="changeset_sequence_positive"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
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
                ("published_sequence", models.BigIntegerField()),
                ("holder", models.UUIDField(null=True)),
                ("lease_expires_at", models.DateTimeField()),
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
                    models.UniqueConstraint(fields=("scope", "side"), name="delivery_one_per_side")
                ],
            },
        ),
        migrations.CreateModel(
            name="MemberEntry",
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
                ("aggregate_type", models.CharField(max_length=32)),
                ("aggregate_id", models.CharField(max_length=200)),
                ("version", models.BigIntegerField()),
                ("sequence", models.BigIntegerField()),
                ("operation_key", models.CharField(blank=True, max_length=200)),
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
                "indexes": [models.Index(fields=["scope", "side", "sequence"], name="member_by_sequence")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scope", "side", "aggregate_type", "aggregate_id", "version"),
                        name="member_version_once",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("operation_key", ""), _negated=True),
                        fields=("scope", "side", "operation_key", "aggregate_type", "aggregate_id"),
                        name="member_once_per_operation",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Replay",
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
                ("operator", models.TextField()),
                ("reason", models.TextField()),
                ("correlation_id", models.CharField(max_length=200)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("acknowledged", "Acknowledged"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "change_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="replays",
                        to="outbox.changeset",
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
                "indexes": [models.Index(fields=["scope", "side", "outcome"], name="replay_by_outcome")],
            },
        ),
        migrations.CreateModel(
            name="Stream",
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
                ("last_sequence", models.BigIntegerField()),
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
                    models.UniqueConstraint(fields=("scope", "side"), name="stream_one_per_side")
                ],
            },
        ),
        migrations.CreateModel(
            name="Aggregate",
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
                ("aggregate_type", models.CharField(max_length=32)),
                ("aggregate_id", models.CharField(max_length=200)),
                ("version", models.BigIntegerField(db_default=0)),
                ("sequence", models.BigIntegerField(db_default=0)),
                ("state_hash", models.CharField(db_default="", max_length=64)),
                ("deleted", models.BooleanField(db_default=False)),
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
                        fields=("scope", "side", "aggregate_type", "aggregate_id"), name="aggregate_once"
                    )
                ],
            },
        ),
        keep_history(
            "outbox_changeset",
            [
                "scope_id",
                "side",
                "sequence",
                "transaction_id",
                "transaction_hash",
                "origin",
                "request_id",
                "correlation_id",
                "member_count",
                "size",
                "payload",
                "captured_at",
            ],
        ),
        keep_history("outbox_memberentry"),
    ]
