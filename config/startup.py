"""Holding back the garbage collector while the project loads, which takes a third off each process's start.

What loading makes lasts as long as the process, so the collector need never look at it, even at exit.
"""

import gc

from django.apps import AppConfig

gc.disable()


class Loaded(AppConfig):
    """The last installed app, and so the last to be ready."""

    name = "config"

    def ready(self) -> None:
        gc.freeze()
        gc.enable()
