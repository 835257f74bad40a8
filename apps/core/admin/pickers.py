"""Fields that choose rooms and people. A page holds only what is chosen, and asks for the rest as one types.

The page must include its form's `media`.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from django import forms
from django.conf import settings
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, JsonResponse
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from apps.core.access.models import scopes_for
from apps.core.admin import actions
from apps.core.admin.screens import Screen
from apps.core.models import Scope
from timetabler_bridge.parsers import printable
from timetabler_bridge.resolver import AmbiguousName, Named, Resolver, normalised
from timetabler_bridge.states import MAX_RESOURCES

RESULTS_PER_PAGE = 30
TYPING_BOXES = 2
MAX_TYPED = 500  # Characters. No name is longer.


class Choice(NamedTuple):
    """A room or a person as a picker shows it."""

    key: str
    name: str
    aliases: Sequence[str] = ()
    archived: bool = False
    building: str = ""
    capacity: int | None = None


class Choices:
    """The rooms or people of one scope, and the address at which they are searched."""

    def __init__(self, rows: QuerySet[Any], noun: str, address: str = "") -> None:
        self.rows, self.noun, self.address = rows, noun, address

    def id_of(self, key: str) -> str:
        return key

    def label(self, choice: Choice) -> str:
        id = self.id_of(choice.key)
        name = choice.name if choice.name == id else f"{choice.name} ({id})"
        seats = "" if choice.capacity is None else f"{choice.capacity} seat{pluralize(choice.capacity)}"
        return " · ".join(filter(None, [name, choice.building, seats, "archived" if choice.archived else ""]))

    def labels(self, keys: Iterable[str]) -> dict[str, str]:
        rows = self.rows.filter(key__in=[key for key in keys if "\0" not in key])
        return {choice.key: self.label(choice) for choice in _read(rows)}

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(map(self._named, _read(self.rows)))

    def candidates(self, text: str) -> list[Named]:
        return self.resolver.candidates(text)

    def resolve(self, texts: Sequence[str], *, strict: bool = True) -> list[str]:
        """Give the key that each text means. One that means none, or two, is refused or else left alone."""
        exact, keys = self.labels(texts), []
        for text in texts:
            found = [text] if text in exact else [each.id for each in self.candidates(text)]
            if len(found) != 1 and strict:
                raise forms.ValidationError(self._doubt(text))
            keys.append(found[0] if len(found) == 1 else text)
        return list(dict.fromkeys(keys))

    def search(self, typed: str) -> list[Choice]:
        """List those that have every typed word in their id, name, aliases or building, the best first."""
        phrase, ranked = normalised(typed), []
        words = set(phrase.split())
        for choice in _read(self.rows):
            names = [normalised(text) for text in (choice.name, self.id_of(choice.key), *choice.aliases)]
            searched = " ".join([*names, normalised(choice.building)])
            if all(word in searched for word in words):
                starts = any(name.startswith(phrase) for name in names)
                ranked.append((choice.archived, phrase not in names, not starts, names[0], choice))
        return [each[-1] for each in sorted(ranked)]

    def _named(self, choice: Choice) -> Named:
        return Named.of(choice.key, choice.name, choice.aliases, choice.building, self.id_of(choice.key))

    def _doubt(self, text: str) -> str:
        if candidates := self.candidates(text):
            return f"{AmbiguousName('', text, candidates).message}, or choose it from the list."
        near = " or ".join(each.name for each in self.resolver.near(self.id_of(text)))
        unknown = f"This scope has no {self.noun} called “{printable(text)}”."
        return f"{unknown} Did you mean {near}?" if near else unknown


def _read(rows: QuerySet[Any]) -> list[Choice]:
    columns = [name for name in Choice._fields if hasattr(rows.model, name)]
    return [Choice(**row) for row in rows.order_by("key").values(*columns)]


class SearchingSelect(forms.Select):
    class Media:
        js = (
            "admin/js/vendor/jquery/jquery.min.js",
            "admin/js/vendor/select2/select2.full.js",
            "admin/js/jquery.init.js",
            "bridge/pickers.js",
        )
        css = {"screen": ("admin/css/vendor/select2/select2.css", "admin/css/autocomplete.css")}

    among: Choices | None = None

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> Any:
        keys = self.among.resolve([text for text in value if text], strict=False) if self.among else []
        labels = self.among.labels(keys) if self.among else {}
        empty = [] if self.allow_multiple_selected else [("", "")]
        self.choices = [*empty, *((key, labels.get(key) or printable(key)) for key in keys)]
        return super().optgroups(name, keys, attrs)


class SearchingSelectMultiple(SearchingSelect, forms.SelectMultiple):
    """Without scripts nothing can be searched, so names are typed in boxes beneath the list."""

    def use_required_attribute(self, initial: Any) -> bool:
        return False

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        hint = {"placeholder": "Add one by name", "aria-label": "Add one by name"}
        boxes = [(actions.typed("text", **hint).render(name, ""),)] * TYPING_BOXES
        chosen = super().render(name, value, attrs, renderer)
        return format_html("{}<noscript>{}</noscript>", chosen, format_html_join("", "{}", boxes))


class SinglePicker(forms.Field):
    """One key, from a key, a name or an alias. The use case judges whether it may be used, under locks."""

    widget = SearchingSelect
    among: Choices | None = None

    def offer(self, among: Choices) -> None:
        self.among = self.widget.among = among
        self.widget.attrs["data-search"] = among.address

    def to_python(self, value: Any) -> Any:
        return next(iter(self._keys([value])), "")

    def _keys(self, values: Iterable[object]) -> list[str]:
        texts = [str(value) for value in values if value]
        if len(texts) > MAX_RESOURCES:
            raise forms.ValidationError(f"Choose at most {MAX_RESOURCES}.")
        return self.among.resolve(texts) if self.among else texts


class Picker(SinglePicker):
    """Any number of keys."""

    widget = SearchingSelectMultiple

    def to_python(self, value: Any) -> Any:
        return self._keys(value or ())


def with_offer(keys: Sequence[str], taken: str | None, instead: str) -> list[str]:
    """Put one resource in the place of another."""
    return [*(key for key in keys if key not in (taken, instead)), instead]


class PickedScreen(Screen):
    """A screen whose rows can be picked. It answers the pickers' searches."""

    picked_by: Sequence[str] = ()  # Permissions whose forms need the search, though they show no list.

    def searched(self, scope: Scope, request: HttpRequest) -> Choices:
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        view: Callable[..., Any] = self.admin_site.admin_view(require_safe(self._search_view))
        return [path("search/", view, name=self._url_name("search")), *super().get_urls()]

    def _search_view(self, request: HttpRequest) -> JsonResponse:
        if self.side not in settings.BRIDGE_SIDES or not any(map(request.user.has_perm, self.picked_by)):
            self.require(request)
        typed, key = request.GET.get("term", ""), request.GET.get("scope")
        if len(typed) > MAX_TYPED:
            raise BadRequest(f"A search has at most {MAX_TYPED} characters.")
        if not (scope := next((each for each in scopes_for(request.user) if each.key == key), None)):
            raise Http404
        choices = self.searched(scope, request)
        page = Paginator(choices.search(typed), RESULTS_PER_PAGE).get_page(request.GET.get("page"))
        results = [{"id": choice.key, "text": choices.label(choice)} for choice in page]
        return JsonResponse({"results": results, "pagination": {"more": page.has_next()}})
