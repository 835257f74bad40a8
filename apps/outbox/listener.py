"""The threads of a publisher process: one that hears of commits, and a few that take turns at the streams."""

import threading
from collections.abc import Callable
from contextlib import closing

import structlog
from django.db import Error, connection

from apps.outbox.notifications import StreamId, listen, notified_streams
from apps.outbox.queries import due_streams

log = structlog.get_logger(__name__)

MAX_SENDERS = 4
# A look finds the retries that are due, and shows that the listener's connection lives.
LOOK_SECONDS = 1.0
RECONNECT_SECONDS = 0.5


class Senders:
    """Gives streams their turns in the order in which they asked, and no stream two at once.

    `take_turn` says whether its stream wants another, which it gets after those that are waiting. A thread is
    started only when the others are busy, since each keeps a connection to PostgreSQL.
    """

    def __init__(self, take_turn: Callable[[StreamId], bool]) -> None:
        self._take_turn = take_turn
        self._changed = threading.Condition()
        self._waiting: dict[StreamId, None] = {}
        self._busy: set[StreamId] = set()
        self._threads: list[threading.Thread] = []
        self._is_stopped = False

    def wake(self, stream: StreamId) -> None:
        """Give a stream a turn that begins after now."""
        with self._changed:
            self._waiting[stream] = None
            if self._is_stopped or stream in self._busy:
                return
            if len(self._threads) < min(len(self._busy | self._waiting.keys()), MAX_SENDERS):
                self._threads.append(threading.Thread(target=self._run, name="sender", daemon=True))
                self._threads[-1].start()
            self._changed.notify()

    def stop(self) -> None:
        """Wait for the turns that have begun, so that no lease is left to run out."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _run(self) -> None:
        with closing(connection):
            while stream := self._next_stream():
                wants_more = self._take_turn(stream)
                with self._changed:
                    self._busy.remove(stream)
                    if wants_more or stream in self._waiting:
                        self._waiting.pop(stream, None)
                        self._waiting[stream] = None
                        if len(self._waiting) > 1:  # This thread will take an earlier one.
                            self._changed.notify()

    def _next_stream(self) -> StreamId | None:
        with self._changed:
            while not self._is_stopped:
                if stream := next((each for each in self._waiting if each not in self._busy), None):
                    del self._waiting[stream]
                    self._busy.add(stream)
                    return stream
                self._changed.wait()
        return None


class Listener:
    """Wakes the senders for each stream that is notified or due, and reconnects when it must."""

    def __init__(self, take_turn: Callable[[StreamId], bool]) -> None:
        self.senders = Senders(take_turn)
        self._stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name="listener", daemon=True)

    def start(self) -> None:
        self.thread.start()

    def stop(self) -> None:
        """Stop sending. The listening thread, which holds nothing, ends at its next look."""
        self._stopping.set()
        self.senders.stop()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(connection):
                    self._listen()
            except Error as error:
                log.warning("listener_interrupted", error=type(error).__name__)
                self._stopping.wait(RECONNECT_SECONDS)

    def _listen(self) -> None:
        listen()  # First, so that each commit is either notified or seen by the look.
        while not self._stopping.is_set():
            for due in due_streams():
                self.senders.wake(StreamId(*due))
            for stream in notified_streams(LOOK_SECONDS):
                self.senders.wake(stream)
