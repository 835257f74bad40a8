from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("timetable", "0002_engine_link"),
    ]

    operations = [
        migrations.AddField(
            model_name="enginerequest",
            name="trace_parent",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="engineresponse",
            name="trace_parent",
            field=models.TextField(blank=True),
        ),
    ]
