"""Using a page with keys alone."""

import re

MOST_TABS = 120
FOCUSED = """() => {
    const e = document.activeElement, style = getComputedStyle(e), box = e.getBoundingClientRect();
    const name = e.getAttribute("aria-label") || (e.labels?.[0] ?? e).textContent;
    const isControl = e.matches("a, button, input, select, textarea, summary");
    const isMarked = style.outlineStyle != "none" && box.width > 1;
    return [isControl ? name.replace(/\\s+/g, " ").trim() : "", isMarked];
}"""


class Keyboard:
    def __init__(self, page):
        self.page = page

    def reach(self, name):
        """Press Tab until a control has the focus, which must then show. `name` is a regular expression."""
        for _ in range(MOST_TABS):
            label, is_marked = self.page.evaluate(FOCUSED)
            if re.fullmatch(name, label):
                assert is_marked, f"The focus does not show on {label}."
                return self.page.keyboard
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {name} on {self.page.url}")

    def follow(self, name):
        keys = self.reach(name)
        with self.page.expect_navigation():
            keys.press("Enter")

    def type(self, name, text):
        self.reach(name).type(text)
