"""The release that is deployed here, to set beside the one that a report tested."""

import functools

from django.conf import settings

from timetabler_bridge.commits import checkout_commit, is_same_release

_checkout_commit = functools.cache(checkout_commit)  # A later checkout does not change a running process.


def deployed_commit() -> str:
    return settings.BRIDGE_COMMIT or _checkout_commit()


def is_deployed(commit: str) -> bool:
    """Whether a report's commit, in full or abbreviated, is known to be the one that runs here."""
    return is_same_release(commit, deployed_commit())
