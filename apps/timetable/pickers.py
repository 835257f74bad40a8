"""What Timetabler's pickers choose among. They give ids."""

from django.urls import reverse

from apps.core.admin.pickers import Choices
from apps.core.models import Scope
from apps.timetable.storage import MODELS

NOUNS = {"location": "room", "staff": "person", "term": "term", "activity": "activity"}


def choices_of(scope: Scope, kind: str) -> Choices:
    """Choose among a scope's `location`s or its `staff`."""
    address = reverse(f"admin:timetable_{kind}_search", query={"scope": scope.key})
    return Choices(MODELS[kind].objects.filter(scope=scope), NOUNS[kind], address)
