import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from apps.core.telemetry.processes import start_service
from apps.cutover.releases import deployed_commit

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
application = get_wsgi_application()
# Django would import the views during each worker's first request. Loaded here, the workers share them.
get_resolver().url_patterns  # noqa: B018
deployed_commit()  # Named while the checkout still holds the code that was loaded.
start_service("web")
