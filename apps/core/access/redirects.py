"""Where a page may send somebody on to."""

from django.utils.http import url_has_allowed_host_and_scheme


def own_path(asked: str) -> str:
    """Give an address that a request named if it is a path on this site, and otherwise nothing."""
    is_ours = asked.startswith("/") and url_has_allowed_host_and_scheme(asked, allowed_hosts=None)
    return asked if is_ours else ""
