from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("timetable", "0004_reservations"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="owner",
            options={"verbose_name": "mapping"},
        ),
    ]
