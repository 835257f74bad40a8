import uuid

from django.contrib.auth.models import Permission, User
from django.test import Client

from apps.core.access.models import ScopeGrant


def make_user(*permissions, scopes=(), **fields):
    """A console user with permissions named as `app.codename`, and grants for the scopes."""
    user = User.objects.create_user(f"operator-{uuid.uuid4().hex[:6]}", is_staff=True, **fields)
    for name in permissions:
        app, codename = name.split(".")
        user.user_permissions.add(Permission.objects.get(content_type__app_label=app, codename=codename))
    ScopeGrant.objects.bulk_create(ScopeGrant(user=user, scope=scope) for scope in scopes)
    return user


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client
