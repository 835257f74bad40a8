"""The deploy step: leave one proven publisher running, or none and nothing approved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Q, QuerySet
from msgspec import Struct, to_builtins

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError
from apps.core.flags import set_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.ports import authority
from apps.core.telemetry.correlation import correlated
from apps.deployment import supervision
from apps.deployment.cluster import incomplete_settings, read_cluster, settings_fingerprint
from apps.deployment.supervision import DeployFailed
from apps.outbox.queries import delivers
from timetabler_bridge.kafka.failures import ADVICE
from timetabler_bridge.kafka.topics import MISSING
from timetabler_bridge.wire import digest

log = structlog.get_logger(__name__)

DEPLOY_FAILED_ALERT = "deploy_failed"
WITHDRAWN = {"publication": False, "activation_approved": False}


class DeployReport(Struct, kw_only=True):
    """What the deployment saw for itself. A fact that it could not establish is None."""

    outcome: str = "failed"
    environment: str
    settings_fingerprint: str
    incomplete_settings: list[str]
    migrations_hash: str | None = None
    approved_scopes: list[str] | None = None
    scopes_without_capture: list[str] | None = None
    topic_faults: list[str] | None = None
    reverse_delivery: bool | None = None
    publishers: int | None = None
    passed: list[str] = []
    failed_step: str | None = None
    failure: str | None = None
    withdrawn_scopes: list[str] = []
    left_unsafe: list[str] = []


def deploy(*, by: Operator, progress: Callable[[str], None] = lambda message: None) -> DeployReport:
    """Restart the publisher if a scope is approved, and stop it if none is. Any failure fails closed."""
    seen = DeployReport(
        environment=settings.BRIDGE_ENVIRONMENT,
        settings_fingerprint=settings_fingerprint(),
        incomplete_settings=incomplete_settings(settings.BRIDGE_KAFKA),
    )

    @contextmanager
    def step(name: str) -> Iterator[None]:
        seen.failed_step = name
        yield
        seen.failed_step = None
        seen.passed.append(name)
        progress(f"{name}: passed")

    with correlated():
        try:
            with step("migrations"):
                seen.migrations_hash = _check_migrations()
            with step("configuration"):
                _validate_configuration(seen)
            if seen.environment == "production":
                with step("topics"):
                    _check_topics(seen)
            with step("reverse_delivery"):
                _check_reverse_delivery(seen)
            with step("stop"):
                supervision.stop_publisher()  # One that runs on would keep the old release and settings.
            if seen.approved_scopes:
                with step("start"):
                    supervision.start_publisher()
                with step("liveness"):
                    supervision.probe_publisher()
            # After the probe, when ours is sure to answer the roll call beside any other.
            with step("singleton"):
                _verify_count(seen, expected=1 if seen.approved_scopes else 0)
            with transaction.atomic(durable=True):
                seen.outcome = "publishing" if seen.approved_scopes else "stopped"
                resolve_alert(None, Side.TIMETABLER, DEPLOY_FAILED_ALERT)
                _audit(seen, by)
        except BaseException as error:
            # A bug or a Ctrl-C fails closed too, and then goes on its way.
            _fail_closed(seen, error, by)
            if not isinstance(error, BridgeError | DatabaseError):
                raise
    return seen


def _check_migrations() -> str:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    if pending := executor.migration_plan(graph.leaf_nodes()):
        raise DeployFailed(f"Run migrate first: {', '.join(str(migration) for migration, _ in pending)}.")
    return digest(sorted(executor.loader.applied_migrations))


def _validate_configuration(seen: DeployReport) -> None:
    every = list(_timetabler_flags().select_related("scope"))
    seen.approved_scopes = [flags.scope.key for flags in every if delivers(flags)]
    seen.scopes_without_capture = [flags.scope.key for flags in every if not flags.capture]
    if seen.approved_scopes and seen.incomplete_settings:
        raise DeployFailed(f"Publication is approved, but check {', '.join(seen.incomplete_settings)}.")


def _check_topics(seen: DeployReport) -> None:
    """With nothing to publish, Kafka or a topic may be absent. A topic that exists must be safe even then."""
    cluster = read_cluster()
    seen.topic_faults = cluster.topic_faults
    if cluster.topic_faults is None and seen.approved_scopes:
        cause = cluster.topic_metadata
        raise DeployFailed(f"The topics cannot be checked: {cause}. {ADVICE[cause]}")
    faults = [fault for fault in cluster.topic_faults or () if seen.approved_scopes or MISSING not in fault]
    if faults:
        raise DeployFailed(f"Kafka's topics are unsafe. {'; '.join(faults)}.")


def _check_reverse_delivery(seen: DeployReport) -> None:
    """Ask both sides. A side that cannot be asked is not taken to be safe."""
    for flags in list(_timetabler_flags().select_related("scope")):
        if flags.reverse_delivery or authority().status(flags.scope.key).reverse_delivery:
            seen.reverse_delivery = True
            if flags.mode == Mode.MIRROR_ONLY:
                raise DeployFailed(f"Reverse delivery is on in {flags.scope}, which is mirror-only.")
    seen.reverse_delivery = bool(seen.reverse_delivery)


def _verify_count(seen: DeployReport, *, expected: int) -> None:
    seen.publishers = supervision.count_publishers()
    if seen.publishers != expected:
        raise DeployFailed(f"The number of publishers is {seen.publishers}, and must be {expected}.")


def _fail_closed(seen: DeployReport, error: BaseException, by: Operator) -> None:
    """Do each thing whatever became of the one before, and say what could not be done."""
    seen.outcome, seen.publishers = "failed", None
    seen.failure = str(error) if isinstance(error, BridgeError) else f"{type(error).__name__}."
    if isinstance(error, DatabaseError):
        close_old_connections()
    # The flags go first: they are what keeps a publisher idle, whoever restarts it.
    try:
        seen.withdrawn_scopes = _withdraw_approval(by)
        seen.approved_scopes = []
    except DatabaseError:
        seen.left_unsafe.append("Publication could not be turned off: the database did not answer.")
    try:
        supervision.stop_publisher()
        _verify_count(seen, expected=0)
    except DeployFailed as refusal:
        seen.left_unsafe.append(f"A publisher may still run. {refusal}")
    try:
        with transaction.atomic(durable=True):
            raise_alert(None, Side.TIMETABLER, DEPLOY_FAILED_ALERT, step=seen.failed_step)
            _audit(seen, by)
    except DatabaseError:
        log.error("deploy_failed", step=seen.failed_step)
        seen.left_unsafe.append("The failure could not be written to the audit log.")


def _withdraw_approval(by: Operator) -> list[str]:
    """Turn publication and its approval off in every scope, in one transaction."""
    switched_on = _timetabler_flags().filter(Q(publication=True) | Q(activation_approved=True))
    keys = list(switched_on.values_list("scope__key", flat=True))
    with suppress(DatabaseError, BridgeError), transaction.atomic(durable=True):
        for scope in Scope.objects.filter(key__in=keys).order_by("pk"):
            set_flags(scope=scope, side=Side.TIMETABLER, by=by, **WITHDRAWN)
    # The ordinary way needs a migrated schema, a free lock and sound flags. Closing must need none of them.
    switched_on.update(**WITHDRAWN)
    return keys


def _timetabler_flags() -> QuerySet[Flags]:
    return Flags.objects.filter(side=Side.TIMETABLER).order_by("scope__key")


def _audit(seen: DeployReport, by: Operator) -> None:
    audit(None, Side.TIMETABLER, f"deploy.{seen.outcome}", by=by, **to_builtins(seen))
