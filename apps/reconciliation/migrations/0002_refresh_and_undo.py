from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="finding",
            name="cause",
            field=models.CharField(
                choices=[
                    ("no_mirror", "There is no mirror"),
                    ("older_version", "The mirror has an older version"),
                    ("unknown_version", "The mirror has a version that Timetabler did not send"),
                    ("content", "The mirror differs at the same version"),
                    ("projection", "The resource or its allocations differ from the mirror"),
                    ("deleted_at_source", "Timetabler has deleted it"),
                    ("unknown_at_source", "Timetabler never had it"),
                    ("no_activity", "The activity is gone, with no tombstone"),
                    ("no_claim", "The ledger lacks some of its claims"),
                    ("uncaptured", "The activity differs from its last change set"),
                    ("claims", "The ledger has other claims"),
                    ("ledger_token", "The ledger has another token"),
                    ("occurrence", "The booking's occurrence differs"),
                    ("expired_hold", "The lease has run out with nothing committed"),
                    ("no_owner", "The claims belong to nothing on either side"),
                    ("unreadable", "The activity's row is not a valid state"),
                    ("ledger_ahead", "The ledger has a commit that Timetabler lacks"),
                    ("unknown_booking", "Timetabler never had this confirmed occurrence"),
                    ("no_booking", "The activity's booking is gone"),
                    ("booking_behind", "Timetabler has a later version of the booking"),
                    ("receipt", "The receipt contradicts the ledger"),
                    ("unsettled", "Timetabler has decided, and the hold remains"),
                    ("dead_command", "The command is a dead letter"),
                    ("unsent_command", "The command has not been published"),
                    ("lost_command", "The command was published, and has no receipt"),
                    ("lost_cancellation", "The cancellation was published, and has no receipt"),
                    ("no_echo", "The echo has not been applied"),
                    ("open_workflow", "The workflow is over, and still open"),
                    ("unfinished_seed", "A seed has not finished, so only some mirrors are up to date"),
                ],
                max_length=32,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="action",
            field=models.CharField(
                choices=[
                    ("report", "Report"),
                    ("repair", "Repair"),
                    ("seed", "Seed"),
                    ("refresh", "Refresh"),
                    ("undo_seed", "Undo Seed"),
                ],
                max_length=16,
            ),
        ),
    ]
