"""The publisher as a process: its supervisor's view of it, and its own answers."""

import http.client
import uuid
import xmlrpc.client
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from celery import current_app
from django.conf import settings
from kombu.exceptions import OperationalError
from redis import RedisError
from supervisor.xmlrpc import Faults, SupervisorTransport

from apps.core.errors import BridgeError
from apps.core.models import AuditEntry
from apps.deployment.cluster import settings_fingerprint
from apps.deployment.tasks import PROBE_ANSWERED, answer_probe
from timetabler_bridge.kafka.failures import ADVICE
from timetabler_bridge.poll import wait_until

QUEUE = "publisher"
ROLL_CALL_SECONDS = 2
CALL_TIMEOUT_SECONDS = 10
AT_REST = ("STOPPED", "EXITED", "FATAL")
REDIS_ERRORS = (OperationalError, RedisError, OSError)


class DeployFailed(BridgeError):
    """A check of the deployment failed. The message holds no host or credential."""

    code = "deploy_failed"


def supervised_processes() -> list[dict[str, Any]]:
    """Return the publisher's processes that run, or that supervisor means to start again."""
    return [process for process in _group() if process["statename"] not in AT_REST]


def stop_publisher() -> None:
    try:
        _keep_stopped(True)
    finally:
        _command_each("stopProcess", tolerate=Faults.NOT_RUNNING)
    if not wait_until(lambda: not supervised_processes(), settings.BRIDGE_DEPLOY_TIMEOUT_SECONDS):
        raise DeployFailed("The publisher did not stop in time.")


def start_publisher() -> None:
    def is_running() -> bool:
        states = {process["statename"] for process in _group()}
        if states & {"BACKOFF", *AT_REST}:
            raise DeployFailed("The publisher exited as it started. Read its log.")
        return states == {"RUNNING"}

    _keep_stopped(False)
    _command_each("startProcess", tolerate=Faults.ALREADY_STARTED)
    if not wait_until(is_running, settings.BRIDGE_DEPLOY_TIMEOUT_SECONDS):
        raise DeployFailed("The publisher did not start in time.")


def count_publishers() -> int:
    """Count by supervisor and by a roll call of the queue's workers, which finds one that it does not run."""
    try:
        replies = current_app.control.broadcast("active_queues", reply=True, timeout=ROLL_CALL_SECONDS)
    except REDIS_ERRORS:
        raise DeployFailed("Redis did not answer, so publishers cannot be counted.") from None
    workers = [queues for reply in replies for queues in reply.values()]
    answering = sum(any(queue["name"] == QUEUE for queue in queues) for queues in workers)
    return max(answering, len(supervised_processes()))


def probe_publisher() -> None:
    """Send a task the way that a sweep's goes: through Redis, to our database and on to the broker."""
    nonce, seconds = str(uuid.uuid4()), settings.BRIDGE_DEPLOY_TIMEOUT_SECONDS
    try:
        answer_probe.apply_async([nonce], queue=QUEUE, expires=seconds)
    except REDIS_ERRORS:
        raise DeployFailed("Redis did not take the probe.") from None
    answers = AuditEntry.objects.filter(scope=None, action=PROBE_ANSWERED, subject=nonce)
    if not wait_until(answers.exists, seconds):
        raise DeployFailed(f"The publisher did not answer a probe within {seconds:g} s.")
    answer = answers[0].details
    if not {process["pid"] for process in supervised_processes()} & set(answer["pids"]):
        raise DeployFailed("The probe was answered by a publisher that supervisor does not run.")
    if answer["settings"] != settings_fingerprint():
        raise DeployFailed("The publisher runs with other Kafka settings than this deployment's.")
    if (cause := answer["topic_metadata"]) != "available":
        raise DeployFailed(f"The publisher cannot use the broker: {cause}. {ADVICE.get(cause, '')}".strip())
    if not answer["expected_topic_exists"]:
        raise DeployFailed("The change-set topic does not exist. Run create_topics.")


def _keep_stopped(stopped: bool) -> None:
    """Supervisor forgets a stop when it restarts. A file remembers, even with the database down."""
    if name := settings.BRIDGE_PUBLISHER_STOP_FILE:
        try:
            if stopped:
                Path(name).touch()
            else:
                Path(name).unlink(missing_ok=True)
        except OSError as error:
            raise DeployFailed(f"BRIDGE_PUBLISHER_STOP_FILE cannot be changed: {error.strerror}.") from None


def _group() -> list[dict[str, Any]]:
    name = settings.BRIDGE_PUBLISHER_PROCESS
    group = [process for process in _call("getAllProcessInfo") if name in (process["group"], process["name"])]
    if not group:
        raise DeployFailed("Supervisor has no program with the name in BRIDGE_PUBLISHER_PROCESS.")
    return group


def _command_each(method: str, *, tolerate: int) -> None:
    for process in _group():
        _call(method, f"{process['group']}:{process['name']}", False, tolerate=tolerate)


def _call(method: str, *arguments: object, tolerate: int | None = None) -> Any:
    try:
        transport = _transport(settings.BRIDGE_SUPERVISOR_URL)
    except ValueError:
        raise DeployFailed("BRIDGE_SUPERVISOR_URL must be a unix:// or http:// address.") from None
    except OSError:
        raise DeployFailed("Supervisor did not answer.") from None
    try:
        proxy = xmlrpc.client.ServerProxy("http://supervisor", transport=transport)
        return getattr(proxy.supervisor, method)(*arguments)
    except xmlrpc.client.Fault as fault:
        if fault.faultCode != tolerate:
            raise DeployFailed(f"Supervisor refused {method}: {fault.faultString.split(':')[0]}.") from None
        return None
    except (OSError, http.client.HTTPException, xmlrpc.client.Error):
        raise DeployFailed("Supervisor did not answer, or refused its credentials.") from None
    finally:
        transport.close()


def _transport(url: str) -> Any:
    """Return a connected transport. Supervisor's own has no timeout, and reads no credentials from a URL."""
    parts = urlsplit(url)
    transport = SupervisorTransport(None, None, url)
    transport.connection = connection = transport._get_connection()
    connection.timeout = CALL_TIMEOUT_SECONDS
    connection.connect()
    connection.sock.settimeout(CALL_TIMEOUT_SECONDS)
    transport.headers = {"Content-Type": "text/xml"}
    if parts.username:
        _, headers, _ = transport.get_host_info(parts.netloc)
        transport.headers.update(headers)
    return transport
