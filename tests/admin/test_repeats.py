"""A form that is sent twice acts once. test_actions.py tries that on every action, and these go further."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connections
from django.db.models import F
from django.test import Client

from apps.core.access import submissions
from apps.core.access.models import Submission
from apps.core.admin import setup
from apps.core.db import locks
from apps.core.keys import find_key, revoke_key
from apps.core.models import Flags, Scope, Side
from apps.outbox.models import Replay
from apps.outbox.replay import replay_change_set
from apps.timetable.models import Upload
from tests.admin.people import make_user, signed_in
from tests.admin.screens import hidden_inputs, words_of
from tests.imports.files import table
from tests.support import OPERATOR, change_sets, location, stored_rows, write

NEW_SCOPE = "/admin/core/scope/create/"
PASSWORD = "for-tests-only"


def filled(client, address, **values):
    return hidden_inputs(client.get(address)) | values


def new_scope(client):
    return filled(client, NEW_SCOPE, key="north", timezone="Europe/Oslo", reason="New")


def keys_in(response):
    return re.findall(r"tb_[\w-]{43}", response.text)


def twin_of(client):
    """The same browser, which has not had the answer to its first click."""
    twin = Client()
    twin.cookies = deepcopy(client.cookies)
    return twin


@pytest.fixture
def held_up(transactional_db, root, monkeypatch):
    """Send a new scope's form from another connection, and stop it before its work until it is let go."""
    begun, go_on, create_scope, form = (
        threading.Event(),
        threading.Event(),
        setup.create_scope,
        new_scope(root),
    )

    def slowly(**values):
        begun.set()
        go_on.wait(90)
        return create_scope(**values)

    def send(client):
        try:
            return client.post(NEW_SCOPE, form)
        finally:
            connections.close_all()

    monkeypatch.setattr(setup, "create_scope", slowly)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(send, twin_of(root))
        assert begun.wait(90)
        yield form, first, go_on
        go_on.set()


def test_a_repeat_waits_for_the_first_and_shows_the_same_key(root, held_up, monkeypatch):
    form, first, go_on = held_up
    run_sql = locks.run_sql

    def let_go_once_it_waits(*statement):
        rows = run_sql(*statement)
        if rows == [(False,)]:
            go_on.set()
        return rows

    monkeypatch.setattr(locks, "run_sql", let_go_once_it_waits)
    [key] = keys_in(root.post(NEW_SCOPE, form))
    assert keys_in(first.result()) == [key]
    assert find_key(key).scope == Scope.objects.get()


def test_a_repeat_of_slow_work_says_so_and_can_be_reloaded(root, held_up, monkeypatch):
    form, first, go_on = held_up
    monkeypatch.setattr(submissions, "WAIT_SECONDS", 0.1)
    assert "the first is still being carried out" in words_of(root.post(NEW_SCOPE, form))
    go_on.set()
    [key] = keys_in(first.result())
    assert keys_in(root.post(NEW_SCOPE, form)) == [key]


def test_a_secret_is_stored_unreadably_and_repeated_only_to_its_own_session_for_a_time(db):
    user = make_user(is_superuser=True)
    client = signed_in(user)
    form = new_scope(client)
    [key] = keys_in(client.post(NEW_SCOPE, form))
    stored = str([stored_rows(), dict(client.session), client.cookies])
    for secret in (key, form["submission"]):
        assert secret not in stored
        assert secret.encode().hex() not in stored
    for other in (Client(), signed_in(user), signed_in(make_user(is_superuser=True))):
        assert keys_in(other.post(NEW_SCOPE, form, follow=True)) == []


def test_a_late_repeat_does_nothing_and_says_that_the_answer_is_gone(root):
    form = new_scope(root)
    root.post(NEW_SCOPE, form)
    Submission.objects.update(sent_at=F("sent_at") - submissions.ANSWER_KEPT_FOR)
    late = root.post(NEW_SCOPE, form, follow=True)
    assert "has not been carried out again" in words_of(late)
    assert (keys_in(late), Submission.objects.get().answer) == ([], None)


def test_a_try_that_crashed_is_not_repeated_or_called_done(root, monkeypatch):
    form = new_scope(root)
    monkeypatch.setattr(setup, "create_scope", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        root.post(NEW_SCOPE, form)
    monkeypatch.undo()
    assert "that try was cut off" in words_of(root.post(NEW_SCOPE, form, follow=True))
    assert not Scope.objects.exists()


def test_a_form_with_other_values_or_opened_afresh_is_new_work_and_a_repeat_undoes_nothing(root, scope):
    flags = Flags.objects.filter(scope=scope, side=Side.BOOKING)
    address = f"/admin/core/flags/{flags.get().pk}/set/"
    form = filled(root, address, switch="application", reason="Why")
    for value in ("off", "on", "off"):
        root.post(address, form | {"value": value}, follow=True)
        assert flags.get().application == (value == "on")

    flags.update(application=True)
    told = words_of(root.post(address, form | {"value": "off"}, follow=True))
    assert flags.get().application
    assert "This form was sent more than once. It was carried out once, on" in told
    root.post(address, form | filled(root, address, value="off"))
    assert not flags.get().application


@pytest.mark.parametrize("first_answer_arrived", [True, False])
def test_the_result_is_told_once(root, first_answer_arrived):
    address = "/admin/auth/group/add/"
    form = filled(root, address, name="Night shift")
    (root if first_answer_arrived else twin_of(root)).post(address, form)
    assert words_of(root.post(address, form, follow=True)).count("was added successfully") == 1
    assert Group.objects.filter(name="Night shift").count() == 1


def test_a_refused_form_is_judged_afresh(root, scope):
    address = "/admin/core/apikey/create/"
    form = filled(root, address, scope=scope.key, name="initial", rights="all", reason="New")
    assert "exists already" in root.post(address, form).text
    revoke_key(scope=scope, name="initial", by=OPERATOR)
    assert keys_in(root.post(address, form))


def test_an_upload_is_kept_once_unless_the_file_differs(root, scope):
    address = "/admin/timetable/upload/upload/"
    form = filled(root, address, scope=scope.key)
    for name in ("Algebra", "Algebra", "Biology"):
        file = SimpleUploadedFile("term.csv", table(f"{name},A,2027-02-01,9:00,10:00").encode())
        assert root.post(address, form | {"file": file}).status_code == 302
    assert Upload.objects.count() == 2


def test_deleting_a_user_twice_reports_the_deletion(root):
    user = make_user()
    address = f"/admin/auth/user/{user.pk}/delete/"
    form = filled(root, address)
    twin_of(root).post(address, form)
    assert "was deleted successfully" in words_of(root.post(address, form, follow=True))


@pytest.mark.parametrize("first_answer_arrived", [True, False])
def test_changing_a_password_twice_reports_the_change(db, first_answer_arrived):
    client, address, new = (
        signed_in(make_user(password=PASSWORD)),
        "/admin/password_change/",
        "another-for-tests",
    )
    form = filled(client, address, old_password=PASSWORD, new_password1=new, new_password2=new)
    (client if first_answer_arrived else twin_of(client)).post(address, form)
    assert "It was carried out once" in words_of(client.post(address, form, follow=True))
    assert User.objects.get().check_password(new)


def test_logging_in_twice_leads_on_though_the_first_changed_the_token(db):
    user, client = make_user(password=PASSWORD), Client(enforce_csrf_checks=True)
    address = "/admin/login/?next=/admin/manual/"
    form = filled(client, address, username=user.username, password=PASSWORD)
    assert [client.post(address, form).get("Location") for _ in range(2)] == ["/admin/manual/"] * 2
    assert client.post("/admin/login/?next=//elsewhere.example/", form)["Location"] == "/admin/"
    assert client.post(address, form | {"username": "somebody-else"}).status_code == 403


def test_asking_again_for_a_pending_replay_gives_the_same_one_and_its_page_says_that_it_waits(root, scope):
    write(scope, location("R"))
    change_sets(scope).update(attempts=1)
    first, second = (
        replay_change_set(scope=scope, side=Side.TIMETABLER, sequence=1, by=OPERATOR) for _ in "12"
    )
    assert first == second
    Replay.objects.update(requested_at=F("requested_at") - timedelta(minutes=1))
    page = root.get(f"/admin/outbox/changeset/{first.change_set_id}/change/")
    assert "Check that the publisher is running" in words_of(page)
