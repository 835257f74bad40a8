"""Rewords two labels. It runs no SQL."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cutover", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="steprecord",
            name="step",
            field=models.CharField(
                choices=[
                    ("gates", "Check the gates"),
                    ("pause", "Pause both sides"),
                    ("drain", "Drain"),
                    ("reconcile", "Reconcile"),
                    ("verify", "Verify that nothing clashes"),
                    ("seed", "Seed the ledger"),
                    ("enforce_timetabler", "Enforce on Timetabler"),
                    ("enforce_booking", "Enforce on Resource Booking"),
                    ("ingress_on", "Turn reverse delivery on"),
                    ("canary", "Try the canary"),
                    ("open", "Open resources"),
                    ("rollback_pause", "Pause for a rollback"),
                    ("settle", "Settle holds and workflows"),
                    ("ingress_off", "Turn reverse delivery off"),
                    ("resume", "Resume"),
                    ("mirror_only", "Return to mirror-only"),
                ],
                max_length=32,
            ),
        ),
    ]
