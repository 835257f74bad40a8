from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("outbox", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="changeset",
            name="trace_parent",
            field=models.CharField(blank=True, db_default="", max_length=55),
        ),
    ]
