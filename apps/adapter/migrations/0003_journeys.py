from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("adapter", "0002_reservations"),
        ("booking", "0002_reservations"),
        ("core", "0004_journeys"),
    ]

    operations = [
        migrations.CreateModel(
            name="Journey",
            fields=[],
            options={
                "verbose_name": "booking journey",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("booking.booking",),
        ),
        migrations.AddIndex(
            model_name="inboxentry",
            index=models.Index(fields=["event_id"], name="inbox_by_event"),
        ),
    ]
