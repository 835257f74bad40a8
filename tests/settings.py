"""The product's settings, with a database, topics and Redis keys that belong to this run alone."""

import os
import uuid

RUN = uuid.uuid4().hex[:10]

# The checks import these settings with no service running. The tests fail at once without real ones.
DEFAULTS = {
    "BRIDGE_SECRET_KEY": "for-tests-only",
    "BRIDGE_DATABASE_URL": "postgres://127.0.0.1:1/unset",
    "BRIDGE_REDIS_URL": "redis://127.0.0.1:1/0",
    "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:1",
}
OVERRIDES = {
    "BRIDGE_ENVIRONMENT": "test",
    "BRIDGE_ROLE": "all",
    "BRIDGE_EVIDENCE_KEY": "",
    "BRIDGE_KAFKA_PREFIX": f"test-{RUN}",
}

# Pooled, the series of every test's scope would be in each scrape. Running stacks have pools of their own.
os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)

# The environment is put back afterwards, because the stacks that tests start inherit it.
_outer = dict(os.environ)
os.environ.update(DEFAULTS | _outer | OVERRIDES)
from config.settings import *  # noqa: E402, F403
from config.settings import CELERY_BROKER_TRANSPORT_OPTIONS, DATABASES  # noqa: E402

os.environ.clear()
os.environ.update(_outer)

DATABASES["default"]["TEST"] = {"NAME": f"test_{RUN}"}
CELERY_BROKER_TRANSPORT_OPTIONS["global_keyprefix"] = f"test-{RUN}:"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise each test client would first list every static file.
