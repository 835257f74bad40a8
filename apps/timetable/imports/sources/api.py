"""Importing over HTTP: send a file, and ask later how its run went."""

import io
from datetime import datetime
from typing import Any

import msgspec
from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Struct, UnsetType
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.views import ApiView, endpoint, read_body
from apps.core.errors import Invalid, or_not_found
from apps.core.models import Right
from apps.timetable.imports.comparison import Source
from apps.timetable.imports.job_requests import request_run
from apps.timetable.imports.reports import Displaced, OnClash, Skipped, Undone
from apps.timetable.imports.sources.importer import Approval
from apps.timetable.imports.sources.options import source_options
from apps.timetable.imports.sources.records import new_run, recording_failure
from apps.timetable.models import ImportRun
from timetabler_bridge.files import content as file_content
from timetabler_bridge.states import Name

SWITCHES = ("no_new_rooms", "dry_run", "list", "confirm_removals", "chunks")
Texts = list[str]  # Named here, since the query has a field called `list`.
Names = list[Name]


class ImportQuery(Struct, forbid_unknown_fields=True):
    source: Source
    first_day: Name | None = None
    last_day: Name | None = None
    day_start: Name | None = None
    slot_minutes: Name | None = None
    map: Names = []
    date_order: Name | None = None
    separator: Name | None = None
    sheet: Name | None = None
    encoding: Name | None = None
    horizon: Name | None = None
    no_new_rooms: bool | None = None
    on_clash: OnClash | None = None
    expected_every: Name | None = None
    forget: Names = []
    dry_run: bool = False
    list: bool = False
    confirm_removals: bool = False
    chunks: bool = False
    reason: Name = "Sent to the API"


class ImportStatus(Struct):
    """A run that has ended has either the fields of the command's report or a `problem`."""

    id: int
    state: ImportRun.State
    source: str
    started_at: datetime
    ended_at: datetime | None
    problem: dict[str, Any] | None
    undone: list[Undone] | UnsetType = UNSET
    activities: int | UnsetType = UNSET
    occurrences: int | UnsetType = UNSET
    created: int | UnsetType = UNSET
    updated: int | UnsetType = UNSET
    removed: int | UnsetType = UNSET
    warnings: Texts | UnsetType = UNSET
    new_rooms: Texts | UnsetType = UNSET
    new_staff: Texts | UnsetType = UNSET
    skipped: list[Skipped] | UnsetType = UNSET
    displaced: list[Displaced] | UnsetType = UNSET
    remembered: dict[str, str] | UnsetType = UNSET
    read_as: Texts | UnsetType = UNSET
    changes: Texts | UnsetType = UNSET
    clashes: Texts | UnsetType = UNSET


def _status(run: ImportRun) -> ImportStatus:
    known = {name: getattr(run, name) for name in ("id", "source", "started_at", "ended_at", "problem")}
    return msgspec.convert((run.report or {}) | known | {"state": str(run.state)}, ImportStatus)


class ImportsView(ApiView):
    def initial(self, request: Request, *args: Any, **options: Any) -> None:
        """Take an option as the command spells it too: with hyphens, and a switch with no value."""
        super().initial(request, *args, **options)
        query = QueryDict(mutable=True)
        for spelt, values in request.query_params.lists():
            name = spelt.replace("-", "_")
            for value in values:
                query.appendlist(name, value or ("true" if name in SWITCHES else ""))
        request._request.GET = query  # type: ignore[assignment]

    @extend_schema(request={"application/octet-stream": OpenApiTypes.BINARY})
    @endpoint(Right.TIMETABLE_WRITE, query=ImportQuery, reply=ImportStatus, statuses=(202,))
    def post(self, query: ImportQuery) -> Response:
        """Queue a file for import. It is the body, or a form's part `file`, beside an ITC `solution`."""
        origin, may_displace = ImportRun.Origin.API, self.caller.may(Right.TIMETABLE_DISPLACE)
        run = new_run(
            scope=self.scope,
            source=query.source,
            filename="",
            origin=origin,
            by=self.by,
            dry_run=query.dry_run,
        )
        approval = Approval(
            self.caller.name, query.reason, query.confirm_removals, query.chunks, may_displace, query.list
        )
        with recording_failure(run):
            files = _files_in(self.request)
            options = source_options(msgspec.structs.asdict(query), solution=files.get("solution"))
            request_run(run=run, content=files["file"], options=options, approval=approval)
        address = self.request.build_absolute_uri(f"{self.request.path}/{run.pk}")
        return Response(_status(run), status=202, headers={"Location": address})


class ImportView(ApiView):
    @endpoint(Right.TIMETABLE_READ, reply=ImportStatus)
    def get(self, id: int) -> ImportStatus:
        """Look up how a run of an import stands."""
        return _status(
            or_not_found(ImportRun.objects.defer("preview").filter(scope=self.scope, pk=id).first())
        )


def _files_in(request: Request) -> dict[str, bytes]:
    """Any type but a multipart form is the file itself, since curl calls every body a URL-encoded form."""
    body = read_body(request, limit=file_content.MAX_FILE_BYTES)
    if not request.content_type.lower().startswith("multipart/form-data"):
        return {"file": body}
    headers = {"CONTENT_TYPE": request.content_type, "CONTENT_LENGTH": len(body)}
    try:
        fields, parts = MultiPartParser(headers, io.BytesIO(body), [TemporaryFileUploadHandler()]).parse()
    except (MultiPartParserError, SuspiciousOperation):
        raise Invalid("body", "Is not a well-formed multipart form") from None
    files = []
    for name, sent in parts.lists():
        for part in sent:
            with part:
                files.append((name, part.read()))
    if fields or sorted(name for name, _ in files) not in (["file"], ["file", "solution"]):
        advice = (
            'Must have a file in the part "file", and at most a "solution" besides. Put options in the URL'
        )
        raise Invalid("body", advice)
    return dict(files)


urlpatterns = [
    path("timetable/imports", ImportsView.as_view()),
    path("timetable/imports/<int:id>", ImportView.as_view()),
]
