"""A real OpenID Connect provider on loopback."""

import re
from operator import attrgetter
from typing import NamedTuple

import httpx
import pytest
from authlib.oauth2 import OAuth2Request
from oidc_provider_mock import run_server_in_thread
from oidc_provider_mock._app import OpenIDCode


class Provider(NamedTuple):
    issuer: str
    client_id: str
    client_secret: str

    @property
    def settings(self):
        """The three settings, as a stack's environment or Django's settings."""
        return {f"BRIDGE_OIDC_{name.upper()}": value for name, value in self._asdict().items()}

    def knows(self, subject, **claims):
        """Set all that the provider says of somebody, such as `name`, `email` and `groups`."""
        httpx.put(f"{self.issuer}/users/{subject}", json=claims, trust_env=False).raise_for_status()

    def answer(self, client, subject, *, onward="", **form):
        """Press the button with Django's test client, answer the provider's page, and give the way back."""
        sent_to = client.post("/sign-in/start/", {"next": onward}, HTTP_HOST="localhost")["Location"]
        reply = httpx.post(sent_to, data={"sub": subject, **form}, trust_env=False)
        assert reply.is_redirect, reply.text
        return reply.headers["Location"]

    def sign_in(self, client, subject, **options):
        return client.get(self.answer(client, subject, **options))

    def sign_in_browser(self, page, subject):
        """The same for a Playwright page that shows either sign-in page."""
        page.get_by_role("button", name="Sign in with your university account").click()
        page.locator("input[name=sub][required]").fill(subject)
        page.keyboard.press("Enter")


def _without_outside_styles(page):
    """The provider's pages name a style sheet on another host, which a browser would ask for."""
    page.set_data(re.sub(rb"<link[^>]*>", b"", page.get_data()))
    return page


def _fit_to_authlib(patch):
    """The provider uses parts of Authlib's server that went in 1.10. The application uses none of that."""
    for name in ("data", "redirect_uri"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    if config := vars(OpenIDCode).get("get_jwt_config"):  # In the provider's last version for Python 3.11.
        patch.setattr(OpenIDCode, "resolve_client_private_key", lambda *asked: config(*asked)["key"])
        patch.setattr(OpenIDCode, "get_client_claims", lambda *asked: {"iss": config(*asked)["iss"]})


@pytest.fixture(scope="session")
def running_provider():
    """For a stack: `settings=running_provider.settings`. It takes any client, secret and way back."""
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(require_nonce=True) as server:
        server.app.after_request(_without_outside_styles)
        _fit_to_authlib(patch)
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        yield Provider(f"http://localhost:{server.server_port}", "bridge", "for-tests-only")


@pytest.fixture
def provider(running_provider, settings):
    """The provider, with this process set up to use it."""
    for name, value in running_provider.settings.items():
        setattr(settings, name, value)
    return running_provider
