from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0002_open_records"),
    ]

    operations = [
        migrations.AddField(
            model_name="flags",
            name="seeded",
            field=models.BooleanField(
                default=False, help_text="The side has not been mirror-only since that seed."
            ),
        ),
        migrations.AddField(
            model_name="flags",
            name="token_floor",
            field=models.BigIntegerField(
                default=0, help_text="The last seed's token. Every owner has at least it."
            ),
        ),
    ]
