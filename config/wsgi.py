import os

from django.core.wsgi import get_wsgi_application

from apps.core.processes import start_service

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
application = get_wsgi_application()
start_service("web")
