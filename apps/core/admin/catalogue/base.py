"""What the shared screens need of the side that owns their rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from apps.core.admin.actions import Call
from apps.core.admin.pickers import Choices
from apps.core.models import Scope
from timetabler_bridge.states import Closure, State


class Catalogue(ABC):
    """One kind of thing, on one side. A row's `key` is its id on one side, and its reference on the other."""

    noun: str
    shape: type[State]

    @abstractmethod
    def reference(self, key: str) -> str:
        """Give the name by which both sides know a row, such as `location:hall`."""

    @abstractmethod
    def key_of(self, reference: str) -> str: ...

    @abstractmethod
    def key_for(self, id: str) -> str:
        """Give the key of the row that this side owns under an id."""

    def id_of(self, key: str) -> str:
        return self.reference(key).partition(":")[2]

    def owns(self, row: Any) -> bool:
        return bool(self.key_for(self.id_of(row.key)) == row.key)

    @abstractmethod
    def choices(self, scope: Scope) -> Choices:
        """Give those that this side owns."""

    def own_rows(self, scope: Scope) -> QuerySet[Any]:
        return self.choices(scope).rows

    def namesakes(self, scope: Scope) -> Choices:
        """Give those that a new one could be a second entry for."""
        return self.choices(scope)

    @abstractmethod
    def names(self, scope: Scope, references: Collection[str]) -> dict[str, str]:
        """Give the name of each resource, term, activity or booking that is known."""

    @abstractmethod
    def state_of(self, row: Any) -> State: ...

    @abstractmethod
    def users_of(self, row: Any) -> str:
        """Count what uses a row, in words such as "3 activities". Empty if nothing does."""

    @abstractmethod
    def save(self, call: Call, id: str, state: State) -> None: ...

    @abstractmethod
    def merge(self, call: Call, dropped: str, kept: str) -> None: ...

    @abstractmethod
    def set_closure(self, call: Call, ids: Collection[str], closure: Closure, *, present: bool) -> None: ...


def scope_of(call: Call) -> Scope:
    scope: Scope = call.row.scope if call.row else call.values["scope"]
    return scope
