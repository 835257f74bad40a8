from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0001_initial"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="heldrecord",
            name="heldrecord_in_order",
        ),
        migrations.AddIndex(
            model_name="heldrecord",
            index=models.Index(
                condition=models.Q(("state__in", ["parked", "quarantined"])),
                fields=["scope", "consumer", "state", "id"],
                name="heldrecord_open",
            ),
        ),
    ]
