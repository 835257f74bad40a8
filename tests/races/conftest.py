import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from apps.core.db.sql import run_sql
from tests.support import eventually

HANG_SECONDS = 90


@pytest.fixture
def race(transactional_db):
    """Run two calls on real connections, in a forced order, and return what each returned or raised.

    The first is paused just before its first commit or, with `pause_after`, after the first statement
    that holds that text. The second then runs until it waits for a lock or ends, and the first is let go.
    Afterwards `race.waited` says whether the second had to wait.
    """

    def run(first, second, *, pause_after=None):
        paused, released = threading.Event(), threading.Event()
        second_backend = []

        def pause():
            if not paused.is_set():
                paused.set()
                assert released.wait(HANG_SECONDS)

        def pause_at_statement(execute, sql, *arguments):
            result = execute(sql, *arguments)
            if pause_after in sql:
                pause()
            return result

        def lead():
            if pause_after:
                with connection.execute_wrapper(pause_at_statement):
                    return first()
            commit = connection.commit
            connection.commit = lambda: (pause(), commit())  # This thread's connection alone.
            return first()

        def follow():
            second_backend.extend(run_sql("SELECT pg_backend_pid()")[0])
            return second()

        def second_waits():
            return bool(second_backend and run_sql("SELECT pg_blocking_pids(%s)", second_backend)[0][0])

        with ThreadPoolExecutor(2) as pool:
            try:
                leader = pool.submit(_outcome, lead)
                eventually(lambda: paused.is_set() or leader.done(), pause=0.005)
                assert paused.is_set(), f"the first call ended before its pause: {leader.result()!r}"
                follower = pool.submit(_outcome, follow)
                eventually(lambda: follower.done() or second_waits(), pause=0.005)
                run.waited = not follower.done()
            finally:
                released.set()
            return leader.result(), follower.result()

    return run


def _outcome(call):
    try:
        return call()
    except Exception as error:
        return error
    finally:
        connection.close()
