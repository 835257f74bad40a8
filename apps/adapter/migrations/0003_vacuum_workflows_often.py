from django.db import migrations

from apps.core.db import vacuum_often


class Migration(migrations.Migration):
    dependencies = [("adapter", "0002_cursor_recovery")]

    operations = [vacuum_often("adapter_workflow")]
