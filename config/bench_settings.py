"""The product's settings, plus the outbox library that the benchmarks compare it with."""

from config.settings import *  # noqa: F403
from config.settings import INSTALLED_APPS

INSTALLED_APPS.insert(-1, "jaiminho")
JAIMINHO_CONFIG = {"PUBLISH_STRATEGY": "keep-order"}
