"""Port calls that go wrong as told, and jobs that can be left standing at any of them."""

import threading
from contextlib import suppress

from django.db import connections

from apps.core import ports
from apps.core.errors import BridgeError
from timetabler_bridge.ports import NoAnswer

FATES = ("arrives", "waits", "reply waits", "lost", "reply lost", "late", "repeated", "caller dies")


class Crash(BaseException):
    pass


class Job(threading.Thread):
    """One use case. Only one thread runs at a time, on the test's connection, so every run is repeatable."""

    def __init__(self, name, work, fates):
        super().__init__(name=name, daemon=True)
        self.work, self.fates, self.connection = work, list(fates), connections["default"]
        self.may_run, self.has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.done, self.error = False, None
        self.start()

    def run(self):
        connections["default"] = self.connection
        self.may_run.acquire()
        try:
            with suppress(BridgeError, Crash):  # A refusal is an answer. Anything else would be a 500.
                self.work()
        except BaseException as error:
            self.error = error
        self.done = True
        self.has_stopped.release()

    def stand(self):
        self.has_stopped.release()
        self.may_run.acquire()

    def go_on(self):
        self.may_run.release()
        self.has_stopped.acquire()
        if self.error:
            raise self.error


class Network:
    """Stands where a port call crosses to the other side. Each call of a job meets that job's next fate."""

    answer = staticmethod(ports._answer)

    def __init__(self):
        self.standing, self.strays = [], []

    def __call__(self, *call):
        job = threading.current_thread()
        fate = job.fates.pop(0) if isinstance(job, Job) and job.fates else "arrives"
        if fate in ("late", "repeated"):
            self.strays.append(call)
        if fate in ("lost", "late"):
            raise NoAnswer("timeout")
        if fate == "caller dies":
            raise Crash
        if fate == "waits":
            job.stand()
        reply = self.answer(*call)
        if fate == "reply waits":
            job.stand()
        if fate == "reply lost":
            raise NoAnswer("timeout")
        return reply

    def begin(self, name, work, fates):
        self._run(Job(name, work, fates))

    def go_on(self, index):
        self._run(self.standing.pop(index % len(self.standing)))

    def deliver_stray(self, index):
        self.answer(*self.strays.pop(index % len(self.strays)))

    def heal(self):
        """Let every job finish, and every stray call arrive."""
        while self.standing:
            self.standing[0].fates.clear()
            self.go_on(0)
        while self.strays:
            self.deliver_stray(0)

    def abandon(self):
        for job in self.standing:
            job.fates = ["caller dies"] * 10
            with suppress(Exception):
                job.go_on()

    def _run(self, job):
        job.go_on()
        if not job.done:
            self.standing.append(job)
