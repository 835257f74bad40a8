"""The self-service site on a phone, by keyboard and under axe, light and dark."""

from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve

from apps.booking.self_service.urls import urlpatterns
from tests.browser.site_tour import tour

NOT_PAGES = {"progress", "feed", "sign-out"}
ONLY_COLOURS = {"runOnly": ["color-contrast", "link-in-text-block"], "resultTypes": ["violations"]}


def faults(page, **options):
    found = Axe().run(page, **options).response["violations"]
    return [(each["id"], node["html"]) for each in found for node in each["nodes"]]


def test_every_page_fits_a_phone_and_axe_finds_no_fault_in_it(page, scope):
    page.set_viewport_size({"width": 375, "height": 740})
    routes, found = set(), {}

    for name in tour(page, scope):
        routes.add(resolve(urlsplit(page.url).path).url_name)
        page.emulate_media(color_scheme="dark")
        found[name] = faults(page, options=ONLY_COLOURS)
        page.emulate_media(color_scheme="light")
        found[name] += faults(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name

    assert {name: each for name, each in found.items() if each} == {}
    assert routes == {route.name for route in urlpatterns} - NOT_PAGES
    page.evaluate("document.querySelector('label').remove()")
    assert "label" in dict(faults(page))
