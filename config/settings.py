"""Every setting comes from the environment. `docs/reference/settings.md` lists them."""

from datetime import timedelta

import django_stubs_ext
import environ

from config.connections import database_options, mail_server, redis_url
from config.safety import refuse_unsafe_settings
from timetabler_bridge.kafka import KafkaSettings
from timetabler_bridge.paths import data_dir

django_stubs_ext.monkeypatch()
env = environ.Env()
env.prefix = "BRIDGE_"

# The deployment. An environment that is not named is held to production's rules.
BRIDGE_ENVIRONMENT: str = env.str("ENVIRONMENT", "production")
BRIDGE_ROLE: str = env.str("ROLE", "all")
BRIDGE_SIDES: tuple[str, ...] = ("timetabler", "booking") if BRIDGE_ROLE == "all" else (BRIDGE_ROLE,)
BRIDGE_PEER_URL: str = env.str("PEER_URL", "")
BRIDGE_PEER_TOKEN: str = env.str("PEER_TOKEN", "")
BRIDGE_EVIDENCE_KEY: str = env.str("EVIDENCE_KEY", "")
BRIDGE_COMMIT: str = env.str("COMMIT", "").strip()
PRODUCTION = BRIDGE_ENVIRONMENT == "production"

# The ports. A side that runs here is called in process; None sends the call to BRIDGE_PEER_URL.
BRIDGE_PORTS: dict[str, str | None] = {
    "Timetabler": "apps.timetable.port.LocalTimetabler" if "timetabler" in BRIDGE_SIDES else None,
    "Authority": "apps.adapter.port.LocalAuthority" if "booking" in BRIDGE_SIDES else None,
}
# With both sides in one console, Resource Booking's pages link to Timetabler's.
ACTIVITY_ROWS_LOOKUP = "apps.timetable.queries.activity_rows"
BRIDGE_PEER_TIMEOUT_SECONDS: float = env.float("PEER_TIMEOUT_SECONDS", 10)
BRIDGE_SNAPSHOT_PAGE_BYTES: int = env.int("SNAPSHOT_PAGE_BYTES", 1024 * 1024)

# Limits of one change set.
BRIDGE_MAX_ENVELOPE_BYTES: int = env.int("MAX_ENVELOPE_BYTES", 8 * 1024 * 1024)
BRIDGE_MAX_MEMBERS: int = env.int("MAX_MEMBERS", 5000)
BRIDGE_MAX_ALLOCATIONS: int = env.int("MAX_ALLOCATIONS", 300_000)

# Delivery. 400 attempts, 3 s apart, outlast a broker outage of 15 minutes.
BRIDGE_PUBLISH_MAX_ATTEMPTS: int = env.int("PUBLISH_MAX_ATTEMPTS", 400)
BRIDGE_PUBLISH_MAX_DELAY_SECONDS: float = env.float("PUBLISH_MAX_DELAY_SECONDS", 3)
BRIDGE_PUBLISH_LEASE_SECONDS: float = env.float("PUBLISH_LEASE_SECONDS", 10)

# Reconciliation. An interval of 0 turns the periodic report off.
BRIDGE_RECONCILE_INTERVAL_SECONDS: int = env.int("RECONCILE_INTERVAL_SECONDS", 3600)
BRIDGE_STUCK_SECONDS: float = env.float("STUCK_SECONDS", 60)
BRIDGE_RECONCILE_ALERT_THRESHOLD: int = env.int("RECONCILE_ALERT_THRESHOLD", 0)

# The supervised publisher, which `manage.py deploy` starts, stops and probes.
BRIDGE_SUPERVISOR_URL: str = env.str("SUPERVISOR_URL", "")
BRIDGE_PUBLISHER_PROCESS: str = env.str("PUBLISHER_PROCESS", "publisher")
BRIDGE_PUBLISHER_STOP_FILE: str = env.str("PUBLISHER_STOP_FILE", "")
BRIDGE_DEPLOY_TIMEOUT_SECONDS: float = env.float("DEPLOY_TIMEOUT_SECONDS", 60)

# Reservations. A booking's lease also covers its command's trip through Kafka.
BRIDGE_LEASE_SECONDS: float = env.float("LEASE_SECONDS", 30)
BRIDGE_CUTOVER_WAIT_SECONDS: float = env.float("CUTOVER_WAIT_SECONDS", 120)
BRIDGE_BOOKING_LEASE_SECONDS: float = env.float("BOOKING_LEASE_SECONDS", 120)
# While the command only waits, that lease is renewed, until the request is this old.
BRIDGE_BOOKING_WAIT_SECONDS: float = env.float("BOOKING_WAIT_SECONDS", 7 * 24 * 3600)
# While so many of a scope's requests are pending, more are refused.
BRIDGE_MAX_WAITING_BOOKINGS: int = env.int("MAX_WAITING_BOOKINGS", 1000)

# Kafka. With three replicas and two in sync, the loss of one broker loses no record and stops no write.
_replication = env.int("KAFKA_REPLICATION", 3 if PRODUCTION else 1)
BRIDGE_KAFKA = KafkaSettings(
    bootstrap_servers=env.str("KAFKA_BOOTSTRAP_SERVERS", ""),
    security_protocol=env.str("KAFKA_SECURITY_PROTOCOL", "PLAINTEXT").upper(),
    sasl_mechanism=env.str("KAFKA_SASL_MECHANISM", "").upper(),
    sasl_username=env.str("KAFKA_SASL_USERNAME", ""),
    sasl_password=env.str("KAFKA_SASL_PASSWORD", ""),
    ca_file=env.str("KAFKA_CA_FILE", ""),
    cert_file=env.str("KAFKA_CERT_FILE", ""),
    key_file=env.str("KAFKA_KEY_FILE", ""),
    max_payload_bytes=BRIDGE_MAX_ENVELOPE_BYTES,
    send_timeout_seconds=env.float("KAFKA_SEND_TIMEOUT_SECONDS", 8),
    replication=_replication,
    min_in_sync_replicas=env.int("KAFKA_MIN_IN_SYNC_REPLICAS", 2 if _replication >= 3 else 1),
    retention_seconds=env.int("KAFKA_RETENTION_SECONDS", 30 * 24 * 3600),
)
BRIDGE_KAFKA_PREFIX: str = env.str("KAFKA_PREFIX", "timetabler")
BRIDGE_KAFKA_PARTITIONS: int = env.int("KAFKA_PARTITIONS", 6)
BRIDGE_TOPICS: dict[str, str] = {
    name: f"{BRIDGE_KAFKA_PREFIX}.{name}.v1"
    for name in ("change-sets", "booking-commands", "engine-requests", "engine-responses")
}
# What `manage.py consume NAME` runs: its side, its topic, and the use case that takes a batch of records.
BRIDGE_CONSUMERS: dict[str, tuple[str, str, str]] = {
    "adapter": ("booking", "change-sets", "apps.adapter.consumer.receive_records"),
    "commands": (
        "timetabler",
        "booking-commands",
        "apps.timetable.booking_commands.consumer.receive_commands",
    ),
    "engine": ("timetabler", "engine-responses", "apps.timetable.engine.responses.receive_responses"),
}

# Notices. With no mail server, they are kept for the console.
BRIDGE_MAIL_SERVER = mail_server(env.str("EMAIL_URL", ""))
BRIDGE_PUBLIC_URL: str = env.str("PUBLIC_URL", "").rstrip("/")
BRIDGE_WEBHOOK_PRIVATE_HOSTS: list[str] = env.list("WEBHOOK_PRIVATE_HOSTS", default=[])
DEFAULT_FROM_EMAIL: str = env.str("EMAIL_FROM", "" if PRODUCTION else "Room bookings <bookings@localhost>")

# Telemetry.
BRIDGE_LOG_LEVEL: str = env.str("LOG_LEVEL", "INFO").upper()
BRIDGE_METRICS_TOKEN: str = env.str("METRICS_TOKEN", "")
BRIDGE_OTLP_ENDPOINT: str = env.str("OTLP_ENDPOINT", "")
BRIDGE_SENTRY_DSN: str = env.str("SENTRY_DSN", "")
BRIDGE_CONFIRMATION_ALERT_SECONDS: float = env.float("CONFIRMATION_ALERT_SECONDS", 30)
BRIDGE_LAG_ALERT_SECONDS: float = env.float("LAG_ALERT_SECONDS", 60)
BRIDGE_ENGINE_ALERT_SECONDS: float = env.float("ENGINE_ALERT_SECONDS", 3600)
BRIDGE_HEARTBEAT_TIMEOUT_SECONDS: float = env.float("HEARTBEAT_TIMEOUT_SECONDS", 30)
PROMETHEUS_LATENCY_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)  # Most queries take under 1 ms.
LOGGING_CONFIG = "config.telemetry.configure"
LOGGING = {
    "authlib": "WARNING",  # Below that, it logs the PKCE verifier.
    "axes": "CRITICAL",  # It logs user names, and people type passwords into that box.
    "celery": "ERROR",
    "django": "WARNING",
    "django.server": "ERROR",
    "gunicorn.error": "INFO",
    "kafka": "CRITICAL",
    "kombu": "ERROR",
}

# Django.
SECRET_KEY = env.str("SECRET_KEY")
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=[] if PRODUCTION else ["127.0.0.1", "localhost"])
ROOT_URLCONF = "config.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LANGUAGE_CODE = "en-gb"
TIME_ZONE = "UTC"
DATA_UPLOAD_MAX_MEMORY_SIZE = BRIDGE_MAX_ENVELOPE_BYTES

INSTALLED_APPS = [
    "unfold",
    "django.contrib.admin.apps.SimpleAdminConfig",  # The URLs load the screens, which only the web needs.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "apps.core",
    "apps.core.access",
    "apps.core.heartbeats",
    "apps.outbox",
    "apps.ledger",
    "apps.timetable",
    "apps.booking",
    "apps.booking.imports",
    "apps.adapter",
    "apps.reconciliation",
    "apps.cutover",
    "apps.deployment",
    "apps.console",
    *([] if PRODUCTION else ["apps.inspection"]),
    "config.startup.Loaded",
]
MIDDLEWARE = [
    "django_prometheus.middleware.PrometheusBeforeMiddleware",
    "apps.core.telemetry.correlation.correlation_middleware",
    "apps.core.telemetry.middleware.observe_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "apps.core.access.error_pages.MethodPageMiddleware",
    "apps.core.access.submissions.OnceMiddleware",
    "axes.middleware.AxesMiddleware",
]
CSRF_FAILURE_VIEW = "apps.core.access.error_pages.stale_form"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [data_dir("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "apps.core.access.sign_in.provider_context",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [data_dir("static")]
WHITENOISE_USE_FINDERS = True  # Serves from the installed packages, so there is no collectstatic step.
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

# Failed logins are counted for each user name and address, so that a stranger cannot lock a user out.
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT: int = env.int("LOGIN_ATTEMPTS", 5)
AXES_COOLOFF_TIME = timedelta(minutes=env.int("LOGIN_LOCKOUT_MINUTES", 15))
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "console/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False

# Signing in through OpenID Connect. With no issuer, there are only local accounts.
BRIDGE_OIDC_ISSUER: str = env.str("OIDC_ISSUER", "")
BRIDGE_OIDC_CLIENT_ID: str = env.str("OIDC_CLIENT_ID", "")
BRIDGE_OIDC_CLIENT_SECRET: str = env.str("OIDC_CLIENT_SECRET", "")
BRIDGE_OIDC_GROUPS_CLAIM: str = env.str("OIDC_GROUPS_CLAIM", "groups")
BRIDGE_OIDC_SESSION_HOURS: float = env.float("OIDC_SESSION_HOURS", 10)
BRIDGE_OIDC_LAPSE_DAYS: int = env.int("OIDC_LAPSE_DAYS", 180)

DATABASES = {"default": {**env.db_url("DATABASE_URL"), "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}
if DATABASES["default"].get("ENGINE") == "django.db.backends.postgresql":
    DATABASES["default"]["ENGINE"] = "apps.core.db.postgresql"
DATABASES["default"]["OPTIONS"] = database_options(DATABASES["default"].get("OPTIONS", {}))

# HTTPS.
BRIDGE_HTTPS: bool = env.bool("HTTPS", PRODUCTION)
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = BRIDGE_HTTPS
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = BRIDGE_HTTPS
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if BRIDGE_HTTPS else 0
SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^readyz$"]
if env.bool("BEHIND_PROXY", False):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

# The console. A browser ignores the port when it keeps cookies, so two sides on one host need their own.
if BRIDGE_ROLE != "all":
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = f"{BRIDGE_ROLE}_sessionid", f"{BRIDGE_ROLE}_csrftoken"
FORMAT_MODULE_PATH = "config.formats"
LOGIN_REDIRECT_URL = "admin:index"
UNFOLD = {
    "SITE_TITLE": "Timetabler Bridge",
    "SITE_HEADER": "Timetabler Bridge",
    "SITE_URL": None,
    "SITE_ICON": f"{STATIC_URL}bridge/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}bridge/icon.svg"}],
    "STYLES": [f"{STATIC_URL}bridge/{name}.css" for name in ("console", "operations", "office")],
    "SHOW_HISTORY": False,
    "ENVIRONMENT": "apps.console.navigation.environment",
    "DASHBOARD_CALLBACK": "apps.console.overview.page.first_page",
    "SIDEBAR": {"navigation": "apps.console.navigation.sidebar"},
}

# The API.
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.core.api.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["apps.core.api.authentication.HasRight"],
    "DEFAULT_RENDERER_CLASSES": ["apps.core.api.renderers.JsonRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.core.api.renderers.AlwaysJson",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "apps.core.api.problems.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Timetabler Bridge",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
}

# Celery. A sender waits at most a second for Redis, since the sweeps make up for any lost message.
BRIDGE_REDIS_CA_FILE: str = env.str("REDIS_CA_FILE", "")
CELERY_BROKER_URL: str = redis_url(env.str("REDIS_URL"), ca_file=BRIDGE_REDIS_CA_FILE)
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {
    "socket_timeout": 1,
    "socket_connect_timeout": 1,
    "max_retries": 0,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "default"
# A deployment may leave no publisher for weeks, so nothing else may need its queue or fill it.
CELERY_TASK_ROUTES = {"apps.outbox.tasks.publish_stream": {"queue": "publisher"}}
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # With a limit, the thread pool idles for a second between fetches.
CELERY_DB_REUSE_MAX = 10_000

refuse_unsafe_settings(globals())
