import django.contrib.postgres.constraints
import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0003_reservations"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.RunSQL("CREATE SEQUENCE ledger_fencing_token", "DROP SEQUENCE ledger_fencing_token"),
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
            ],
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
            ],
        ),
        migrations.RemoveConstraint(
            model_name="claim",
            name="claims_never_overlap",
        ),
        migrations.AddField(
            model_name="ownership",
            name="scope",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
            ),
        ),
        migrations.AddField(
            model_name="reservation",
            name="scope",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
            ),
        ),
        migrations.AddField(
            model_name="claim",
            name="hold",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="claims",
                to="ledger.reservation",
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(
                condition=models.Q(("hold__isnull", False)), fields=["hold"], name="claim_by_hold"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=django.contrib.postgres.indexes.GistIndex(
                condition=models.Q(("hold__isnull", False)),
                fields=["resource", "during"],
                name="claim_held_by_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="claim",
            constraint=django.contrib.postgres.constraints.ExclusionConstraint(
                condition=models.Q(("hold", None)),
                expressions=[("resource", "="), ("during", "&&"), ("holder", "<>")],
                name="claims_never_overlap",
            ),
        ),
        migrations.AddConstraint(
            model_name="ownership",
            constraint=models.UniqueConstraint(fields=("scope", "owner"), name="ownership_once"),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(
                condition=models.Q(("state", "held")),
                fields=["scope", "looked_up_at"],
                name="reservation_held",
            ),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(fields=["correlation_id"], name="reservation_by_correlation"),
        ),
        migrations.AddConstraint(
            model_name="reservation",
            constraint=models.UniqueConstraint(fields=("key", "scope"), name="reservation_once"),
        ),
    ]
