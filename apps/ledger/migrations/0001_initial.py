import django.contrib.postgres.constraints
import django.contrib.postgres.fields
import django.contrib.postgres.fields.ranges
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
from django.contrib.postgres.operations import BtreeGistExtension
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("core", "0001_initial"),
    ]

    operations = [
        BtreeGistExtension(),
        migrations.CreateModel(
            name="Claimable",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=220)),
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
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="claimable_once")],
            },
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, verbose_name="id")),
                ("fencing_token", models.BigIntegerField(unique=True)),
                (
                    "origin",
                    models.CharField(
                        choices=[("timetabler", "Timetabler"), ("booking", "Booking"), ("api", "API")],
                        max_length=16,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("held", "Held"), ("confirmed", "Confirmed"), ("released", "Released")],
                        default="held",
                        max_length=16,
                    ),
                ),
                (
                    "owners",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=240), size=None
                    ),
                ),
                ("wishes_hash", models.CharField(max_length=64)),
                ("correlation_id", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "lease_expires_at",
                    models.DateTimeField(help_text="A booking's cancellation has no lease.", null=True),
                ),
                (
                    "looked_up_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="When Timetabler was last asked about it.",
                    ),
                ),
                ("lookups", models.IntegerField(default=0)),
                ("last_error", models.CharField(blank=True, max_length=64)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "outcome",
                    models.CharField(blank=True, help_text="From Timetabler's receipt.", max_length=16),
                ),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("source_sequence", models.BigIntegerField(null=True)),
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
                        condition=models.Q(("state", "held")),
                        fields=["scope", "looked_up_at"],
                        name="reservation_held",
                    ),
                    models.Index(fields=["correlation_id"], name="reservation_by_correlation"),
                ],
                "constraints": [models.UniqueConstraint(fields=("key", "scope"), name="reservation_once")],
            },
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("owner", models.CharField(max_length=240)),
                (
                    "holder",
                    models.CharField(
                        help_text="The share key if there is one, and otherwise the owner.", max_length=240
                    ),
                ),
                ("during", django.contrib.postgres.fields.ranges.DateTimeRangeField()),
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
                    "resource",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.claimable",
                    ),
                ),
                (
                    "hold",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="claims",
                        to="ledger.reservation",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["scope", "owner"], name="claim_by_owner"),
                    models.Index(
                        condition=models.Q(("hold__isnull", False)), fields=["hold"], name="claim_by_hold"
                    ),
                    django.contrib.postgres.indexes.GistIndex(
                        condition=models.Q(("hold__isnull", False)),
                        fields=["resource", "during"],
                        name="claim_held_by_time",
                    ),
                ],
                "constraints": [
                    django.contrib.postgres.constraints.ExclusionConstraint(
                        condition=models.Q(("hold", None)),
                        expressions=[("resource", "="), ("during", "&&"), ("holder", "<>")],
                        name="claims_never_overlap",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Ownership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("owner", models.CharField(max_length=240)),
                ("fencing_token", models.BigIntegerField(db_default=0)),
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
                "constraints": [models.UniqueConstraint(fields=("scope", "owner"), name="ownership_once")],
            },
        ),
        migrations.RunSQL("CREATE SEQUENCE ledger_fencing_token", "DROP SEQUENCE ledger_fencing_token"),
    ]
