"""What the console's forms for uploading a file have in common."""

import re
from dataclasses import fields
from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold import widgets

from apps.core.access.submissions import FORM_ID
from apps.core.admin.actions import ScopeForm, typed
from apps.core.errors import BridgeError, Invalid
from apps.core.imports.drafts import Options
from timetabler_bridge.files.content import MAX_FILE_BYTES, read_bounded
from timetabler_bridge.files.dates import DATE_ORDERS
from timetabler_bridge.files.headings import TableKind

ENCODINGS = {
    "": "UTF-8",
    "cp1252": "Windows, Western European",
    "cp1250": "Windows, Central European",
    "utf-16": "UTF-16 (Unicode text)",
    "mac-roman": "Mac OS Roman",
}
OPTION = re.compile(
    r"--(sheet|separator|horizon|day-start|slot-minutes|map|first-day|last-day|date-order|encoding|solution"
    r"|no-new-rooms|on-clash|source|confirm-removals|chunks|forget|since|expected-every)\b"
)


ON_CLASH = {"refuse": "Refuse the whole file", "skip": "Skip the row", "displace": "Displace bookings"}
ADVICE = {
    **{f"--on-clash {choice}": f'choose "{label}"' for choice, label in ON_CLASH.items()},
    "--confirm-removals": 'tick "Remove them"',
    "--chunks": 'tick "Write several change sets"',
}
ADVISED = re.compile(rf"(?:\b([Aa]dd|[Cc]hoose) )?({'|'.join(ADVICE)})\b")


def in_form_terms(message: str) -> str:
    """Name the form's field where a message names the command's option."""

    def advise(match: re.Match[str]) -> str:
        verb, _, label = ADVICE[match[2]].partition(" ")
        return f"{verb.title() if match[1].istitle() else verb} {label}" if match[1] else label

    labels = {"map": "Headings", "since": "Only from", "on-clash": "On a clash"}
    message = ADVISED.sub(advise, message)
    return OPTION.sub(
        lambda match: f'"{labels.get(match[1], match[1].replace("-", " ").capitalize())}"', message
    )


def as_typed(options: Options) -> dict[str, str]:
    """Give the values of the upload form that lead to these options, less the file that it cannot keep."""
    values = vars(options) | {"map": "\n".join(map("=".join, options.mapping.items()))}
    return {
        name: str(value) for name, value in values.items() if value and name not in ("mapping", "solution")
    }


def text_field(help_text: str) -> forms.CharField:
    return forms.CharField(required=False, max_length=100, help_text=help_text, widget=typed("text"))


def date_field(help_text: str) -> forms.DateField:
    widget = typed("date")
    return forms.DateField(required=False, input_formats=["%Y-%m-%d"], help_text=help_text, widget=widget)


def choice_field(choices: dict[str, str], help_text: str) -> forms.ChoiceField:
    widget = widgets.UnfoldAdminSelectWidget
    return forms.ChoiceField(required=False, choices=choices, help_text=help_text, widget=widget)


def date_order_field() -> forms.ChoiceField:
    return choice_field(
        {"": "Ask me if the file does not tell"} | {order: order.capitalize() for order in DATE_ORDERS},
        "Day-first reads 01/02/2027 as 1 February.",
    )


def file_field(kinds: str) -> forms.FileField:
    help_text = f"{kinds}, of up to {MAX_FILE_BYTES // 2**20} MiB."
    return forms.FileField(
        allow_empty_file=True, widget=widgets.UnfoldAdminFileFieldWidget, help_text=help_text
    )


def headings_field(table: TableKind, example: str) -> forms.CharField:
    return forms.CharField(
        label="Headings",
        required=False,
        max_length=5000,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 3}),
        help_text=f"For unusual ones, a line each, such as {example}. The fields: {', '.join(table.usual)}.",
    )


def options_in(values: dict[str, Any], table: TableKind) -> Options:
    """Read the options from a form's cleaned values. An empty field gives none."""
    named = {field.name: values.get(field.name) for field in fields(Options)}
    given = {name: value for name, value in named.items() if value not in (None, "")}
    if "solution" in given:
        given["solution"] = read_bounded(values["solution"], "solution")
    pairs = filter(str.strip, values["map"].splitlines())
    return Options(**given, mapping=table.read_mapping(list(pairs)))


def for_form(error: BridgeError) -> BridgeError:
    """Have a refusal name a form's fields in place of the command's options."""
    if isinstance(error, Invalid):
        return Invalid(error.field.removeprefix("--").replace("-", "_"), in_form_terms(error.message))
    return error


class FileForm(ScopeForm):
    """A file to preview. The fields that are not `USUAL` are folded away."""

    TITLE: str
    ABOUT = ""
    TABLE: TableKind
    USUAL: tuple[str, ...]

    def particulars(self) -> dict[str, Any]:
        """Give what an upload of this kind keeps besides its file and its options."""
        raise NotImplementedError

    def prepare(self, user: User, row: Any) -> None:
        super().prepare(user, row)
        del self.fields["reason"]  # A preview changes nothing. Applying it asks for one.
        for name in self.query.keys() & self.fields.keys() - {FORM_ID}:
            self.initial[name] = self.query[name]
        scopes = self.fields["scope"].queryset[:2]  # type: ignore[attr-defined]
        if len(scopes) == 1:
            self.initial["scope"] = scopes[0].key

    def usual(self) -> list[forms.BoundField]:
        return [self[name] for name in self.USUAL]

    def unusual(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.USUAL]

    def unusual_in_use(self) -> bool:
        return any(field.errors or field.value() for field in self.unusual())

    def options(self) -> Options:
        return options_in(self.cleaned_data, self.TABLE)

    def refuse(self, error: BridgeError) -> None:
        super().refuse(for_form(error))
