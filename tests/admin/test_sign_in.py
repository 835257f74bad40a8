"""Signing in through a real OpenID Connect provider."""

import re
import socket
from base64 import urlsafe_b64encode
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from authlib.integrations.django_client import DjangoOAuth2App
from django.contrib.auth import get_user
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.core.management import CommandError
from django.db.models import F
from django.test import Client
from django.utils import timezone
from joserfc import jwt
from oidc_provider_mock._app import OpenIDCode

from apps.booking.approvals.queries import may_use_site
from apps.booking.self_service.personal_calendar import create_link
from apps.core.access.models import Identity, ProviderGroup, scopes_for
from apps.core.db.sql import run_sql
from apps.core.models import AuditEntry
from tests.admin.people import make_user
from tests.admin.screens import words_of
from tests.support import manage
from tests.telemetry.conftest import telemetry  # noqa: F401

BUTTON = "Sign in with your university account"


def give(group, role, scope):
    manage("map_group", group, "--role", role, "--scope", scope.key)


def user_of(subject):
    return User.objects.get(identity__subject=subject)


def access_of(subject):
    user = user_of(subject)
    scopes = set(scopes_for(user, on_site=not user.is_staff))
    return {role.name for role in user.groups.all()}, scopes, user.is_staff


@pytest.fixture
def open_to_all(provider, scope):
    give("*", "Self-service", scope)
    provider.knows("p1", name="Organiser 1", email="one@example.org")


def test_a_first_sign_in_makes_a_user_and_a_later_one_refreshes_it(open_to_all, provider, client):
    assert provider.sign_in(client, "p1", onward="/book/day/")["Location"] == "/book/day/"
    first = get_user(client)
    assert (first.get_full_name(), first.email, first.is_staff) == ("Organiser 1", "one@example.org", False)
    assert not first.has_usable_password()
    assert client.get("/book/").status_code == 200

    provider.knows("p1", given_name="Chess\r\n", family_name="Soc\0iety" + "!" * 200, email="two@example.org")
    assert provider.sign_in(client, "p1")["Location"] == "/book/"
    again = User.objects.get()
    assert (again.pk, again.username, again.email) == (first.pk, first.username, "two@example.org")
    assert again.get_full_name().startswith("Chess Soc iety!")


def test_the_same_address_or_another_issuer_is_another_person(open_to_all, provider, client, settings):
    local = make_user(username="p1", email="one@example.org", is_superuser=True)
    provider.knows("p2", email="one@example.org", preferred_username="p1")
    seen = {local.pk}
    for subject, host in (("p1", "localhost"), ("p2", "localhost"), ("p1", "127.0.0.1")):
        settings.BRIDGE_OIDC_ISSUER = provider.issuer.replace("localhost", host) + "/"
        provider.sign_in(client, subject)
        seen.add(get_user(client).pk)
    assert len(seen - {None}) == 4


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "one@example.org", "email_verified": False},
        {"email": "one@example.org", "email_verified": "false"},
        {"email": "one@example.org\nBcc: two@example.org"},
        {"email": ["one@example.org"]},
        {},
    ],
)
def test_an_unverified_or_malformed_address_is_not_kept(open_to_all, provider, client, claims):
    provider.sign_in(client, "p1")
    provider.knows("p1", **claims)
    provider.sign_in(client, "p1")
    assert get_user(client).email == ""


def test_what_a_group_gave_goes_with_it_and_what_was_given_by_hand_stays(provider, client, root, make_scope):
    north, south = make_scope(), make_scope()
    give("office", "Booker", north)
    provider.knows("p1", groups=["office", "choir", 7])
    assert provider.sign_in(client, "p1")["Location"] == "/admin/"
    assert access_of("p1") == ({"Booker"}, {north}, True)

    page = f"/admin/auth/user/{user_of('p1').pk}/change/"
    shown = root.get(page)
    assert f"choir, office What those give office: Booker in {north}." in words_of(shown)
    assert shown.context["adminform"].form.initial["roles"] == []
    by_hand = {"is_active": "on", "roles": Group.objects.get(name="Self-service").pk, "scopes": south.pk}
    assert root.post(page, by_hand).status_code == 302
    assert access_of("p1") == ({"Booker", "Self-service"}, {north}, True)
    assert "Tick the scopes" in root.post(page, by_hand | {"scopes": []}).text

    provider.knows("p1", groups="choir")
    assert provider.sign_in(client, "p1", onward="/admin/day/")["Location"] == "/book/"
    assert access_of("p1") == ({"Self-service"}, {south}, False)


@pytest.mark.parametrize(
    ("given", "roles", "in_console", "on_site", "withheld"),
    [
        ("Booker:a Self-service:b", "Booker Self-service", "a", "ab", ""),
        ("Viewer:a Self-service:b", "Viewer Self-service", "a", "b", ""),
        ("Viewer:a Booker:b", "Booker", "b", "b", "a"),
        ("Viewer:ab Operator:b", "Viewer Operator", "b", "", "a"),
        ("Booker:a Booker:b", "Booker", "ab", "ab", ""),
    ],
)
def test_no_role_reaches_a_scope_for_which_nobody_gave_it(
    provider, client, root, make_scope, given, roles, in_console, on_site, withheld
):
    scopes = {"a": make_scope(), "b": make_scope()}
    for group in given.split():
        role, names = group.split(":")
        manage("map_group", group, "--role", role, *(f"--scope={scopes[name].key}" for name in names))
    provider.knows("p1", groups=given.split())
    provider.sign_in(client, "p1")

    def opened(page):
        return "".join(
            n for n, each in scopes.items() if client.get(page, {"scope": each}).status_code == 200
        )

    for page in (client.get("/admin/day/"), root.get(f"/admin/auth/user/{user_of('p1').pk}/change/")):
        told = re.findall(r"(?:leaves out|shut to this person in) ([\w-]+)", page.text)
        assert told == [scopes[name].key for name in withheld]
    assert (access_of("p1")[0], opened("/admin/day/"), opened("/book/")) == (
        set(roles.split()),
        in_console,
        on_site,
    )


def test_with_no_group_mapped_only_sandboxes_are_open(provider, client, make_scope):
    real = make_scope(sandbox=False)
    provider.knows("p1")
    assert "under Provider groups" in provider.sign_in(client, "p1").text
    sandbox = make_scope()
    assert provider.sign_in(client, "p1")["Location"] == "/book/"
    assert [client.get("/book/", {"scope": each}).status_code for each in (sandbox, real)] == [200, 404]
    give("office", "Booker", real)
    assert client.get("/book/").status_code == 403


def test_somebody_who_stops_signing_in_loses_their_calendar_and_mail(open_to_all, provider, client, scope):
    provider.sign_in(client, "p1")
    secret, local = create_link(user=user_of("p1")), make_user(is_superuser=True)

    def is_served():
        return Client().get(f"/book/calendar/{secret}.ics").status_code, may_use_site(user_of("p1"), scope)

    User.objects.update(last_login=timezone.now() - timedelta(days=181))
    assert is_served() == (404, False)
    assert may_use_site(User.objects.get(pk=local.pk), scope)
    provider.sign_in(client, "p1")
    User.objects.update(last_login=timezone.now() - timedelta(days=179))
    assert is_served() == (200, True)
    give("office", "Booker", scope)
    manage("map_group", "*", "--remove")
    assert is_served() == (404, False)


def test_a_superuser_maps_a_group_and_unmapping_reaches_open_sessions(
    provider, client, root, scope, settings
):
    settings.BRIDGE_OIDC_GROUPS_CLAIM = "member_of"
    screen = "/admin/access/providergroup/"
    form = {"name": "ops", "roles": Group.objects.get(name="Operator").pk, "scopes": scope.pk}
    assert root.post(f"{screen}add/", form).status_code == 302
    assert f"ops Operator {scope}" in words_of(root.get(screen))
    provider.knows("p1", member_of=["ops"])
    provider.sign_in(client, "p1")
    assert [client.get(page).status_code for page in ("/admin/core/flags/", screen)] == [200, 403]

    root.post(f"{screen}{ProviderGroup.objects.get().pk}/delete/", {"post": "yes"})
    assert client.get("/admin/core/flags/").status_code == 302
    audited = AuditEntry.objects.filter(subject="ops").values_list("action", flat=True)
    assert set(audited) == {"provider_group.map", "provider_group.unmap"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--role", "Boker", "--scope", "x"], "The roles are Booker, "),
        (["--role", "Booker", "--scope", "nowhere"], "nowhere"),
        (["--role", "Booker"], "at least one --role and one --scope"),
        (["--remove"], "Nothing is given"),
    ],
)
def test_the_command_refuses_what_would_give_nothing(db, arguments, words):
    with pytest.raises(CommandError, match=words):
        manage("map_group", "office", *arguments)
    assert not ProviderGroup.objects.exists()


def test_use_does_not_put_off_the_end_of_a_session(open_to_all, provider, client, scope):
    provider.sign_in(client, "p1")
    ends = Session.objects.get().expire_date
    assert timedelta(hours=9) < ends - timezone.now() <= timedelta(hours=10)
    client.get("/book/", {"scope": scope.key})  # This writes the session.
    assert Session.objects.get().expire_date == ends
    Session.objects.update(expire_date=F("expire_date") - timedelta(hours=10))
    assert client.get("/book/")["Location"].startswith("/book/sign-in/")


def test_the_audit_log_names_an_operator(provider, client, scope):
    give("*", "Operator", scope)
    provider.knows("p1", name="Operator 1")
    provider.sign_in(client, "p1")
    client.post(
        "/admin/core/apikey/create/", {"scope": scope.key, "name": "k", "rights": "all", "reason": "New"}
    )
    assert AuditEntry.objects.filter(subject="k").first().actor == f"Operator 1 ({user_of('p1').username})"


def test_somebody_with_no_access_or_switched_off_is_told_so(provider, client, scope):
    provider.knows("p1")
    give("office", "Booker", scope)
    page = provider.sign_in(client, "p1")
    assert (page.status_code, "You have not been given access" in page.text) == (403, True)
    give("*", "Self-service", scope)
    User.objects.update(is_active=False)
    assert "switched off" in provider.sign_in(client, "p1").text
    assert "_auth_user_id" not in client.session


def test_a_user_that_the_previous_release_deleted_is_made_again(open_to_all, provider):
    provider.sign_in(Client(), "p1")
    run_sql("DELETE FROM auth_user_groups; DELETE FROM access_scopegrant; DELETE FROM auth_user")
    assert provider.sign_in(Client(), "p1")["Location"] == "/book/"
    assert Identity.objects.get().user == User.objects.get()


def test_the_providers_users_cannot_be_given_a_password(open_to_all, provider, client, root):
    provider.sign_in(client, "p1")
    page = root.get(f"/admin/auth/user/{user_of('p1').pk}/password/")
    assert (page.status_code, "cannot be given a password" in page.text) == (403, True)


@pytest.mark.parametrize("onward", ["https://example.org/", "//example.org/"])
def test_a_sign_in_leads_to_no_other_site(open_to_all, provider, client, onward):
    assert provider.sign_in(client, "p1", onward=onward)["Location"] == "/book/"


def test_a_refusal_is_a_plain_page_and_the_log_has_only_its_cause(
    open_to_all,
    provider,
    client,
    settings,
    telemetry,  # noqa: F811
):
    sent = parse_qs(urlsplit(client.post("/sign-in/start/")["Location"]).query)
    assert sent["code_challenge_method"] == ["S256"]
    way_back = provider.answer(client, "p1")
    pages = [Client().get(way_back), provider.sign_in(client, "p1", action="deny")]
    assert [client.get(way_back)["Location"] for _ in range(2)] == ["/book/", "/book/"]
    client.logout()
    pages += [client.get(way_back), client.get("/sign-in/callback/?error=one@example.org")]
    registration = {"redirect_uris": ["http://localhost/sign-in/callback/"]}
    registered = httpx.post(f"{provider.issuer}/oauth2/clients", json=registration, trust_env=False).json()
    settings.BRIDGE_OIDC_CLIENT_ID = registered["client_id"]  # Its secret is another.
    pages.append(provider.sign_in(client, "p1"))

    assert {(page.status_code, "You were not signed in" in page.text) for page in pages} == {(403, True)}
    causes = [line["cause"] for line in telemetry.logged("sign_in_failed")]
    assert causes == ["mismatching_state", "access_denied", "mismatching_state", "unknown", "invalid_client"]
    code = parse_qs(urlsplit(way_back).query)["code"][0]
    for private in ("one@example.org", "Organiser 1", provider.client_secret, code):
        assert private not in str(telemetry.logged())


@pytest.mark.parametrize(
    "wrong",
    [
        {"iss": "http://localhost"},
        {"aud": "another", "azp": "bridge"},
        {"nonce": "x"},
        {"exp": 1},
        {"sub": "p2"},
    ],
)
def test_a_token_that_is_not_for_this_sign_in_is_refused(open_to_all, provider, client, monkeypatch, wrong):
    sign = jwt.encode
    monkeypatch.setattr(jwt, "encode", lambda head, said, *key, **how: sign(head, said | wrong, *key, **how))
    assert provider.sign_in(client, "p1").status_code == 403
    assert not User.objects.exists()


def test_an_unsigned_token_is_refused_even_if_the_provider_offers_them(
    open_to_all, provider, client, monkeypatch
):
    discover, sign = DjangoOAuth2App.load_server_metadata, OpenIDCode.encode_id_token
    offers = {"id_token_signing_alg_values_supported": ["RS256", "none"]}
    monkeypatch.setattr(DjangoOAuth2App, "load_server_metadata", lambda app: discover(app) | offers)
    assert provider.sign_in(Client(), "p1").status_code == 302
    header = urlsafe_b64encode(b'{"alg": "none"}').decode()
    monkeypatch.setattr(
        OpenIDCode, "encode_id_token", lambda *asked: f"{header}.{sign(*asked).split('.')[1]}."
    )
    assert provider.sign_in(client, "p1").status_code == 403


def test_a_provider_that_names_another_issuer_is_not_used(provider, client, settings, db):
    settings.BRIDGE_OIDC_ISSUER = provider.issuer.replace("//", "//another@")
    assert client.post("/sign-in/start/").status_code == 403


def test_local_accounts_work_while_the_provider_is_down(provider, client, settings, db):
    user = make_user(password="for-tests-only")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings.BRIDGE_OIDC_ISSUER = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        page = client.post("/sign-in/start/", {"next": "/admin/"})
        assert (page.status_code, "is not answering" in page.text) == (503, True)
        assert 'href="/admin/login/?next=%2Fadmin%2F"' in page.text
        client.post("/admin/login/", {"username": user.username, "password": "for-tests-only"})
    assert get_user(client) == user


def test_the_button_is_there_only_with_a_provider(provider, client, settings, db):
    pages = ("/admin/login/", "/book/sign-in/")
    assert [BUTTON in client.get(page).text for page in pages] == [True, True]
    settings.BRIDGE_OIDC_ISSUER = ""
    assert [BUTTON in client.get(page).text for page in pages] == [False, False]
    assert client.post("/sign-in/start/").status_code == 404


def test_timetablers_side_alone_has_nothing_for_self_service(open_to_all, provider, client, settings):
    settings.BRIDGE_SIDES = ("timetabler",)
    page = provider.sign_in(client, "p1")
    assert (page.status_code, "/book/" in page.text) == (403, False)
