import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("timetable", "0002_engine_request_answer_checked"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="approval",
            field=models.JSONField(help_text="Who had a worker apply it, and what they allowed.", null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="failure",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="is_big",
            field=models.BooleanField(
                db_default=False, default=False, help_text="A worker reads and applies it."
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="job",
            field=models.CharField(
                blank=True,
                choices=[("read", "Read"), ("apply", "Apply")],
                db_default="",
                default="",
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="progress",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="Empty until the job begins."
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="progressed_at",
            field=models.DateTimeField(default=django.utils.timezone.now, null=True),
        ),
    ]
