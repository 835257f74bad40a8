from django.db import migrations

from apps.core.db import vacuum_often


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_reservation_by_commit")]

    operations = [vacuum_often("ledger_claim"), vacuum_often("ledger_reservation")]
