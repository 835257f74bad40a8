import django.contrib.postgres.fields
import django.contrib.postgres.indexes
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
                "abstract": False,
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
                "abstract": False,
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
                "abstract": False,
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
                "abstract": False,
                "constraints": [models.UniqueConstraint(fields=("scope", "key"), name="term_key_once")],
            },
        ),
    ]
