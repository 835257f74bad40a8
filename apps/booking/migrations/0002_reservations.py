import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("booking", "0001_initial"),
        ("core", "0003_reservations"),
    ]

    operations = [
        migrations.CreateModel(
            name="Opening",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pattern", models.CharField(max_length=220)),
            ],
        ),
        migrations.AddField(
            model_name="booking",
            name="shared",
            field=models.BooleanField(default=False, help_text="It uses Timetabler's resources, for life."),
        ),
        migrations.AddField(
            model_name="bookingrequest",
            name="by_date",
            field=models.BooleanField(default=False, help_text="It decides which dates stay cancelled."),
        ),
        migrations.AddField(
            model_name="bookingrequest",
            name="series",
            field=models.JSONField(
                help_text="The booking's definition, if this request replaces it.", null=True
            ),
        ),
        migrations.AddField(
            model_name="bookingrequest",
            name="wanted",
            field=models.JSONField(default=dict, help_text="A slot, or null, for each date that it changes."),
        ),
        migrations.AddField(
            model_name="occurrence",
            name="fencing_token",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="occurrence",
            name="resources",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=220), default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="occurrence",
            name="share_key",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="occurrence",
            name="title",
            field=models.CharField(default="", max_length=500),
        ),
        migrations.AlterField(
            model_name="booking",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("confirmed", "Confirmed"),
                    ("cancelled", "Cancelled"),
                    ("rejected", "Rejected"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="bookingrequest",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("applied", "Applied"),
                    ("rejected", "Rejected"),
                    ("voided", "Voided"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="occurrence",
            name="day",
            field=models.DateField(help_text="The local date that the rule gives it."),
        ),
        migrations.AlterField(
            model_name="occurrence",
            name="end",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="occurrence",
            name="start",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="occurrence",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("confirmed", "Confirmed"),
                    ("cancelled", "Cancelled"),
                    ("rejected", "Rejected"),
                ],
                default="rejected",
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="allocation",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["owner"], name="allocation_pending"
            ),
        ),
        migrations.AddField(
            model_name="opening",
            name="scope",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="core.scope"
            ),
        ),
        migrations.AddConstraint(
            model_name="opening",
            constraint=models.UniqueConstraint(fields=("scope", "pattern"), name="opening_once"),
        ),
    ]
