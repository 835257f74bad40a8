from django.test import Client

from tests.factories import UserFactory


def make_user(*permissions, **fields):
    return UserFactory(permissions=permissions, **fields)


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client
