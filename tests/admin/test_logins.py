from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from tests.admin.people import make_user

PASSWORD = "for-tests-only"


def log_in(user, password, address="127.0.0.1"):
    form = {"username": user.username, "password": password, "next": "/admin/"}
    return Client(REMOTE_ADDR=address).post("/admin/login/", form)


def test_five_failures_lock_one_name_at_one_address_for_a_time(db):
    user, other = make_user(password=PASSWORD), make_user(password=PASSWORD)
    assert [log_in(user, "a-wrong-guess").status_code for _ in range(5)] == [200, 200, 200, 200, 429]

    locked = log_in(user, PASSWORD)
    assert locked.status_code == 429
    assert "up to 15 minutes" in locked.text
    assert log_in(other, PASSWORD).status_code == 302
    assert log_in(user, PASSWORD, address="127.0.0.2").status_code == 302
    assert "a-wrong-guess" not in str(list(AccessAttempt.objects.values()))

    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert log_in(user, PASSWORD).status_code == 302


@pytest.mark.parametrize("page", ["/admin/login/", "/book/sign-in/?next=/book/bookings/"])
def test_somebody_who_is_locked_out_is_led_back_to_the_page_that_they_used(page, db, settings):
    settings.AXES_FAILURE_LIMIT = 1
    locked = Client().post(page, {"username": "somebody", "password": "a-wrong-guess"})

    assert locked.status_code == 429
    assert f'<a href="{page}">' in locked.text


def test_a_login_clears_earlier_failures(db):
    user = make_user(password=PASSWORD)
    for _ in range(2):
        assert {log_in(user, "a-wrong-guess").status_code for _ in range(4)} == {200}
        assert log_in(user, PASSWORD).status_code == 302


def test_an_odd_login_form_is_only_a_failed_login(db):
    for form in ({"username": "a\0b", "password": "x"}, {"username": "x" * 5000, "password": "x"}, {}):
        assert Client().post("/admin/login/", form).status_code == 200
