from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0003_reservations"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(
                    ("action__startswith", "booking."),
                    ("action__startswith", "reservation."),
                    _connector="OR",
                ),
                fields=["subject"],
                name="audit_by_booking",
            ),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(
                    ("action__startswith", "booking."),
                    ("action__startswith", "reservation."),
                    _connector="OR",
                ),
                fields=["correlation_id"],
                name="audit_by_correlation",
            ),
        ),
    ]
