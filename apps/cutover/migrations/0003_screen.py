from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0004_journeys"),
        ("cutover", "0002_steps"),
    ]

    operations = [
        migrations.CreateModel(
            name="Cutover",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("core.scope",),
        ),
    ]
