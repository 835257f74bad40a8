"""gunicorn's settings: `gunicorn --config python:config.web_server config.wsgi`.

On a split site the other side's calls have an address and a worker to themselves. In the users' queue, each
call that finishes a booking would wait behind the very rush that it is trying to clear.
"""

import os
from typing import Any

USERS_WORKERS = 2
USERS_NICENESS = 5
_peer_address = os.environ.get("BRIDGE_PEER_BIND")

bind = [os.environ.get("BRIDGE_BIND") or "127.0.0.1:8000", *([_peer_address] if _peer_address else [])]
workers = USERS_WORKERS + bool(_peer_address)
worker_class = "gthread"
threads = 8
preload_app = True
graceful_timeout = 5
control_socket_disable = True


def pre_fork(arbiter: Any, worker: Any) -> None:
    """Give the new worker one of the two listeners: the other side's, unless a worker that stays has it."""
    if _peer_address:
        users, peer = arbiter.LISTENERS
        # On a reload the new workers start first, and then the oldest are stopped.
        staying = sorted(arbiter.WORKERS.values(), key=lambda each: -each.age)[: arbiter.num_workers - 1]
        worker.sockets = [users if any(peer in each.sockets for each in staying) else peer]


def post_fork(arbiter: Any, worker: Any) -> None:
    """When the CPU is short, finishing what was accepted comes before accepting more."""
    if arbiter.LISTENERS[0] in worker.sockets:
        os.nice(USERS_NICENESS)
