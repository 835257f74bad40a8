"""What the console's screens for uploaded files have in common."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from apps.core.access.models import operator_name
from apps.core.access.scope_choice import keep_scope
from apps.core.admin.display import USUAL_WAIT, Panel, Table, page_of
from apps.core.audit import Operator
from apps.core.errors import BridgeError
from apps.core.imports.drafts import MAX_FAULTS, BadFile, Fault
from apps.core.imports.forms import FileForm, in_form_terms
from apps.core.models import Side
from timetabler_bridge.files.content import read_bounded

REFRESHES = "This page refreshes until it ends. You may leave it."


def upload_route(
    screen: Any, name: str, form_class: type[FileForm], keep: Callable[..., Model]
) -> URLPattern:
    """Serve a form to those who may `apply` on a screen. `keep` previews its file, and gives its row."""

    @require_http_methods(["GET", "POST"])
    def view(request: HttpRequest) -> HttpResponse:
        screen.require(request, screen.apply)
        user = cast(User, request.user)
        if request.method == "GET":
            keep_scope(request)
        posted = (request.POST, request.FILES) if request.method == "POST" else ()
        form, tables = form_class(*posted, user=user, row=None, query=request.GET), []
        if form.is_valid():
            file = form.cleaned_data["file"]
            try:
                upload = keep(
                    scope=form.cleaned_data["scope"],
                    filename=file.name,
                    content=read_bounded(file, "file"),
                    options=form.options(),
                    by=Operator(operator_name(user)),
                    **form.particulars(),
                )
                return redirect(page_of(upload))
            except BadFile as error:
                form.add_error(None, error.title())
                tables = [faults_table(error.faults)]
            except BridgeError as error:
                form.refuse(error)
        context = screen.admin_site.each_context(request) | {"title": form.TITLE, "opts": screen.opts}
        return TemplateResponse(request, "imports/upload.html", context | {"form": form, "tables": tables})

    guarded: Callable[..., HttpResponse] = screen.admin_site.admin_view(view)
    return path(f"{name}/", guarded, name=screen._url_name(name))


def job_panel(title: str, upload: Any, queue: QuerySet[Any], side: Side) -> Panel:
    """Say how a worker is getting on with an upload, which is one of those in its `queue`."""
    waited = timezone.now() - upload.progressed_at
    since = f"{waited.total_seconds():,.0f} s"
    if upload.progress:
        return Panel("pending", title, [f"{upload.progress} ({since} ago).", REFRESHES])
    if queue.exclude(progress="").exists():
        return Panel("pending", f"{title}: waiting for another import", [REFRESHES])
    if waited <= USUAL_WAIT:
        return Panel("pending", f"{title}: waiting for a worker", [REFRESHES])
    check = f"Check that {side.label}'s worker and beat are running, and that Redis answers."
    return Panel("blocked", f"{title}: no worker has taken it after {since}", [check, REFRESHES])


def faults_table(faults: Sequence[Fault]) -> Table:
    title = f"The first {MAX_FAULTS} errors" if len(faults) >= MAX_FAULTS else "Errors"
    return Table(title, ["Where", "What is wrong"], ((place, in_form_terms(what)) for place, what in faults))
