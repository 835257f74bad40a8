import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("booking", "0001_initial"),
        ("core", "0001_initial"),
        ("ledger", "0001_initial"),
        ("outbox", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Cursor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("applied_sequence", models.BigIntegerField(default=0)),
                (
                    "scope",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="InboxEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.BigIntegerField()),
                ("event_id", models.CharField(max_length=200)),
                ("transaction_hash", models.CharField(max_length=64)),
                ("correlation_id", models.CharField(max_length=200)),
                ("member_count", models.IntegerField()),
                ("captured_at", models.DateTimeField()),
                ("applied_at", models.DateTimeField()),
                ("apply_ms", models.IntegerField(help_text="How long the batch that held it took to write.")),
                (
                    "repeats",
                    models.IntegerField(
                        db_default=0, help_text="Later deliveries, acknowledged and not applied."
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
                "verbose_name_plural": "inbox entries",
                "constraints": [
                    models.UniqueConstraint(fields=("scope", "sequence"), name="inbox_sequence_once")
                ],
                "indexes": [models.Index(fields=["event_id"], name="inbox_by_event")],
            },
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "command",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="outbox.changeset"
                    ),
                ),
                (
                    "request",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="workflow",
                        to="booking.bookingrequest",
                    ),
                ),
                (
                    "reservation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="workflow",
                        to="ledger.reservation",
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
                "indexes": [
                    models.Index(
                        condition=models.Q(("closed_at", None)), fields=["scope"], name="workflow_open"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Journey",
            fields=[],
            options={
                "verbose_name": "booking journey",
                "proxy": True,
                "default_permissions": ("view",),
            },
            bases=("booking.booking",),
        ),
        migrations.CreateModel(
            name="Milestone",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.BigIntegerField()),
                ("seen_at", models.DateTimeField()),
                (
                    "scope",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
                    ),
                ),
            ],
        ),
    ]
