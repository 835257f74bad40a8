"""The product's settings, plus the benchmarks and the outbox library that they compare it with."""

from config.settings import *  # noqa: F403
from config.settings import INSTALLED_APPS

INSTALLED_APPS[-1:-1] = ["apps.benchmarks", "jaiminho"]
JAIMINHO_CONFIG = {"PUBLISH_STRATEGY": "keep-order"}
