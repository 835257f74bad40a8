"""What a step of going live is, and how it gets its buttons."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from apps.core.models import Scope

DONE, SKIPPED, RUNNING, TO_DO, BLOCKED, WAITING = "done", "skipped", "running", "to_do", "blocked", "waiting"
LEVELS = {DONE: "done", SKIPPED: "done", RUNNING: "pending", TO_DO: "pending", BLOCKED: "blocked"}


class Button(NamedTuple):
    """With no address, the step is somebody else's to take."""

    label: str
    address: str


@dataclass
class Step:
    title: str
    state: str
    lines: list[str]
    buttons: list[Button] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.state in (DONE, SKIPPED)

    @property
    def level(self) -> str:
        return LEVELS.get(self.state, "")


@dataclass(frozen=True)
class Visit:
    """One user's look at one scope. Every button is another screen's, and keeps that screen's permission."""

    request: HttpRequest
    scope: Scope

    def action(self, model: type[Model], name: str, pk: int | None = None, *, label: str = "") -> Button:
        """Lead to an action's form, and from it back to this page."""
        screen: Any = admin.site.get_model_admin(model)
        action = next(each for each in screen.operations if each.name == name)
        query = urlencode({"scope": self.scope.key, "next": self.page("go-live")})
        address = f"{screen.url(name, *filter(None, [pk]))}?{query}"
        return Button(label or action.label, address if screen.may(self.request, action) else "")

    def screen(self, label: str, model: type[Model]) -> Button:
        """Lead to the scope's page on a screen whose rows are scopes."""
        screen: Any = admin.site.get_model_admin(model)
        may_open = screen.has_view_permission(self.request)
        return Button(label, screen.url("change", self.scope.pk) if may_open else "")

    def page(self, name: str) -> str:
        return reverse(name, query={"scope": self.scope.key})
