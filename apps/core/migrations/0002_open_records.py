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
                models.F("scope"),
                models.F("consumer"),
                models.F("state"),
                models.OrderBy(models.F("id"), nulls_first=True),
                condition=models.Q(("state__in", ["parked", "quarantined"])),
                name="heldrecord_open",
            ),
        ),
    ]
