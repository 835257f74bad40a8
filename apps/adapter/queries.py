from apps.adapter.models import Cursor
from apps.core.models import Scope


def applied_sequence(scope: Scope) -> int:
    return Cursor.objects.filter(scope=scope).values_list("applied_sequence", flat=True).first() or 0
