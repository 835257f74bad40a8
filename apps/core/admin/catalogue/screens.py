"""Making, editing, archiving and merging."""

from collections.abc import Mapping
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from msgspec.structs import replace

from apps.core.admin.actions import Action, Call, ReasonForm, action
from apps.core.admin.catalogue.base import Catalogue, scope_of
from apps.core.admin.catalogue.forms import EntityForm, MergeForm, OpenedForm
from apps.core.admin.display import page_of
from apps.core.admin.forms import done
from apps.core.admin.pickers import Choices, PickedScreen
from apps.core.models import Scope


class CatalogueScreen(PickedScreen):
    catalogue: Catalogue
    entity_form: type[EntityForm]
    labels: Mapping[str, str] = {}  # What this screen calls some of the actions.
    edited_elsewhere = ""  # Said of a row that the other side owns.

    list_display_links = ("name", "own_id")

    @admin.display(description="Id", ordering="key")
    def own_id(self, row: Any) -> str:
        return self.catalogue.id_of(row.key)

    @admin.display(ordering="archived")
    def status(self, row: Any) -> str:
        return "Archived" if row.archived else "In use"

    def searched(self, scope: Scope, request: HttpRequest) -> Choices:
        return Choices(self.catalogue.own_rows(scope).filter(archived=False), self.catalogue.noun)

    def label(self, action: Action, row: Any) -> str:
        noun = self.catalogue.noun
        return ({"create": f"Add a {noun}", "edit": f"Edit the {noun}"} | dict(self.labels)).get(
            action.name, action.label
        )

    def offers(self, action: Action, row: Any) -> bool:
        return super().offers(action, row) and not self._is_foreign(action, row)

    def open_form(self, action: Action, *posted: Any, **options: Any) -> ReasonForm:
        if self._is_foreign(action, options["row"]):
            raise PermissionDenied(self.edited_elsewhere)
        if not issubclass(action.form, OpenedForm):
            return super().open_form(action, *posted, **options)
        form = self.entity_form if action.form is EntityForm else action.form
        return form(*posted, catalogue=self.catalogue, **options)

    def notices(self, row: Any) -> list[str]:
        archived = ["It is archived, so nothing new can use it."] if row.archived else []
        return archived if self.catalogue.owns(row) else [self.edited_elsewhere, *archived]

    def cautions(self, action: Action, row: Any) -> list[str]:
        if action.name in ("archive", "merge") and (users := self.catalogue.users_of(row)):
            return [f"{row} is used by {users}."]
        return []

    @action("Add", form=EntityForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """Only the id is fixed. You can change the rest later."""
        id = call.values["id"]
        message = self._save(call, f"is added, with the id {id}")
        return done(call, message, self._page(call, id))

    @action("Edit", form=EntityForm)
    def edit(self, call: Call) -> str:
        """Whatever uses it sees the change."""
        return self._save(call, "is saved")

    @action("Archive", form=OpenedForm, offered=lambda row: not row.archived)
    def archive(self, call: Call) -> str:
        """Nothing new can use it. What uses it now stays, and you can bring it back."""
        self._set_archived(call, archived=True)
        return f"{call.row} is archived."

    @action("Bring back", form=OpenedForm, offered=lambda row: row.archived)
    def unarchive(self, call: Call) -> str:
        """It can be used again."""
        self._set_archived(call, archived=False)
        return f"{call.row} is back in use."

    @action("Merge", form=MergeForm)
    def merge(self, call: Call) -> HttpResponse:
        """For two entries that are really one. All that uses this one moves to the other, and this one goes.

        A merge cannot be undone.
        """
        dropped, kept = map(self.catalogue.id_of, [call.row.key, call.values["kept"]])
        self.catalogue.merge(call, dropped, kept)
        return done(call, f"{call.row} is merged into this one.", self._page(call, kept))

    def _save(self, call: Call, outcome: str) -> str:
        """The form may add `effects`, which are told, and `doubts`, which are warned of."""
        self.catalogue.save(call, call.values["id"], call.values["state"])
        for doubt in call.values.get("doubts", ()):
            messages.warning(call.request, doubt)
        return " ".join([f"{call.values['state'].name} {outcome}.", *call.values.get("effects", ())])

    def _set_archived(self, call: Call, *, archived: bool) -> None:
        state = replace(self.catalogue.state_of(call.row), archived=archived)
        self.catalogue.save(call, self.catalogue.id_of(call.row.key), state)

    def _page(self, call: Call, id: str) -> str:
        row = self.catalogue.own_rows(scope_of(call)).filter(key=self.catalogue.key_for(id)).first()
        return page_of(row) if row else self.url("changelist")

    def _is_foreign(self, action: Action, row: Any) -> bool:
        return bool(row) and issubclass(action.form, OpenedForm) and not self.catalogue.owns(row)
