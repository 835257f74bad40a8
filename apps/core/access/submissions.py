"""A form that is sent twice does its work once, and gets the first answer both times.

A browser drops the answer to the first click when the second comes, so that answer is kept for a while.
It can hold a new key, so it is encrypted, under a key that needs the form itself and is stored nowhere.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any

import msgspec
from cryptography.fernet import Fernet
from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django.utils.html import conditional_escape
from django.utils.safestring import mark_safe

from apps.core.access.error_pages import SIGNING_IN, SIGNING_OUT, error_page, first_page, is_admitted
from apps.core.access.models import Submission
from apps.core.db import locks
from apps.core.errors import NotAllowedNow

FORM_ID = "submission"
# Django's own forms have no id. Their CSRF token serves, since it is masked anew for every page.
CSRF_TOKEN = "csrfmiddlewaretoken"
ANSWER_KEPT_FOR = timedelta(minutes=10)
KEPT_FOR = timedelta(days=7)
WAIT_SECONDS = 45  # Less than a proxy's usual patience.

REPEATED = "This form was sent more than once. It was carried out once, on {when}."
ANSWER_GONE = (
    "This form was carried out on {when}, and has not been carried out again. Its answer is no longer kept. "
    "If you have lost a key or a link that it showed, revoke that and create another."
)
CUT_OFF = (
    "This form was first sent on {when}, and that try was cut off. It may have been carried out, so it "
    "has not been tried again. See whether it took effect before you fill it in again."
)

Notice = tuple[int, str]  # A message's level, and its text as HTML.


class StillWorking(NotAllowedNow):
    """This form was sent more than once, and the first is still being carried out."""


class Answer(msgspec.Struct):
    """A redirect, a file or a page with a secret, and the messages that went with it."""

    status: int
    headers: dict[str, str]
    content: bytes
    notices: list[Notice]
    session: str | None


class SentForm:
    """One sending of a form: which form it is, and everything that was put in it."""

    def __init__(self, request: HttpRequest, form_id: str) -> None:
        fields = sorted(each for each in request.POST.lists() if each[0] != CSRF_TOKEN)
        files = [(name, *map(_hash_of, sent)) for name, sent in sorted(request.FILES.lists())]
        self.request = request
        sent = msgspec.msgpack.encode([form_id, request.path, fields, files])
        self.form = _derive("form", form_id.encode()).hex()
        self.contents = _derive("contents", sent).hex()
        self._cipher = Fernet(urlsafe_b64encode(_derive("answer", sent)))

    def answer_once(self, work: Callable[[], HttpResponse]) -> HttpResponse:
        lock = int(self.form[:7], 16)
        with locks.session_lock(locks.SUBMISSION, lock, busy=StillWorking(), wait_seconds=WAIT_SECONDS):
            _forget_old_submissions()
            user = self.request.user
            first = Submission.objects.filter(form=self.form, contents=self.contents).first()
            # Changing a password ends the session from which its own repeat comes.
            if first and user.pk in (first.user_id, None):
                return self._repeat(first)
            return self._carry_out(work) if is_admitted(self.request) else work()

    def _carry_out(self, work: Callable[[], HttpResponse]) -> HttpResponse:
        """The row is written first, so a crash leaves a trace. With other contents, a form is new work."""
        request = self.request
        sent = {"contents": self.contents, "user": request.user, "sent_at": timezone.now()}
        begun = {**sent, "finished": False, "answer": None}
        submission, _ = Submission.objects.update_or_create(form=self.form, defaults=begun)
        earlier = len(_notices(request))
        try:
            response = work()
        except (BadRequest, Http404, PermissionDenied):
            submission.delete()
            raise
        # A form that is shown again was refused, and is judged afresh each time.
        if isinstance(response, TemplateResponse) or response.status_code >= HTTPStatus.BAD_REQUEST:
            submission.delete()
            return response
        notices, session = _notices(request)[earlier:], request.session.session_key
        answer = Answer(response.status_code, dict(response.headers), response.content, notices, session)
        submission.finished, submission.answer = True, self._seal(answer)
        submission.save()
        return response

    def _repeat(self, first: Submission) -> HttpResponse:
        request, when = self.request, f"{first.sent_at:%d %B at %H:%M:%S %Z}".lstrip("0")
        answer = self._unseal(bytes(first.answer)) if first.answer else None
        is_theirs = answer and answer.session == request.session.session_key
        if not answer or (answer.content and not (is_theirs and is_admitted(request))):
            messages.warning(request, (ANSWER_GONE if first.finished else CUT_OFF).format(when=when))
            return redirect(first_page(request))
        if answer.content:  # A file or a secret speaks for itself.
            return HttpResponse(answer.content, status=answer.status, headers=answer.headers)
        waiting = _notices(request)  # The browser may have taken the first answer's cookie.
        for level, html in [*answer.notices, (messages.INFO, REPEATED.format(when=when))]:
            if (level, html) not in waiting:
                messages.add_message(request, level, mark_safe(html))
        return HttpResponseRedirect(answer.headers.get("Location", request.path))

    def _seal(self, answer: Answer) -> bytes:
        return self._cipher.encrypt(msgspec.msgpack.encode(answer, enc_hook=str.__str__))

    def _unseal(self, sealed: bytes) -> Answer:
        return msgspec.msgpack.decode(self._cipher.decrypt(sealed), type=Answer)


class OnceMiddleware(MiddlewareMixin):
    """Covers every form of the console and the self-service site. It must come after the CSRF check."""

    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponse], args: Any, kwargs: Any
    ) -> HttpResponse | None:
        route = request.resolver_match
        if request.method != "POST" or not route or route.namespace not in (admin.site.name, "book"):
            return None
        form_id = request.POST.get(FORM_ID) or request.POST.get(CSRF_TOKEN)
        if not form_id or route.url_name in SIGNING_IN + SIGNING_OUT:  # Their work is a cookie.
            return None
        try:
            return SentForm(request, form_id).answer_once(lambda: view(request, *args, **kwargs))
        except StillWorking as error:
            advice = "Reload this page to see how it ends. That will not carry it out again."
            return error_page(request, error.status, "Still working on it", str(error), advice)


def _derive(purpose: str, value: bytes) -> bytes:
    return salted_hmac(f"submission {purpose}", value, algorithm="sha256").digest()


def _hash_of(file: Any) -> bytes:
    digest = hashlib.sha256(f"{file.name}/".encode())
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return digest.digest()


def _notices(request: HttpRequest) -> list[Notice]:
    """Read the messages that wait for the next page, and leave them waiting."""
    storage: Any = messages.get_messages(request)
    waiting: list[Notice] = [(each.level, conditional_escape(each.message)) for each in storage]
    storage.used = False
    return waiting


def _forget_old_submissions() -> None:
    now = timezone.now()
    Submission.objects.filter(sent_at__lt=now - KEPT_FOR).delete()
    Submission.objects.filter(sent_at__lt=now - ANSWER_KEPT_FOR, answer__isnull=False).update(answer=None)
