"""A completion report as one HTML page that loads nothing and runs nothing."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, tostring

from timetabler_bridge.evidence import Report, Series
from timetabler_bridge.evidence.checks import Check, is_complete, is_correct, judge
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import digest_of

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2937; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
td { border-top: 1px solid #e5e7eb; padding: .3rem .6rem .3rem 0; vertical-align: top;
  overflow-wrap: anywhere }
td:first-child { width: 19rem } td:has(b) { width: 5rem }
.present { color: #15803d } .failing { color: #b91c1c } .missing { color: #b45309 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 } text { font-size: 12px; fill: #4b5563 } line { stroke: #e5e7eb }
polyline { fill: none; stroke: #7e22ce; stroke-width: 1.5; stroke-linejoin: round; stroke-linecap: round }
"""
LEFT, RIGHT, TOP, BOTTOM = 64, 450, 10, 190  # The plotted area, in the picture's own units.
TICKS = 4


def render_report(report: Report) -> str:
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("link", rel="icon", href="data:,"),
        _tag("title", f"Phase {report.phase} report {report.run_id}"),
        _tag("style", STYLE),
    )
    page = _tag("html", head, _tag("body", *_sections(report)), lang="en-GB")
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html")


def _facts(report: Report) -> list[tuple[str, str]]:
    return [
        ("Run", report.run_id),
        ("Profile", report.profile),
        ("Environment", report.environment),
        ("Commit", report.commit),
        ("Hardware", report.hardware),
        ("Plan", f"Version {report.plan.version}, recorded {report.plan.recorded_at:%F %T %Z}"),
        ("Settings", _pairs(report.plan.settings.items())),
        ("Started", f"{report.started_at:%F %T %Z}"),
        ("Finished", f"{report.finished_at:%F %T %Z}"),
        ("Digest", digest_of(report)),
    ]


def _sections(report: Report) -> Iterator[Element]:
    yield _tag("h1", f"Phase {report.phase} completion report")
    if is_complete(report):
        yield _tag("h2", "Complete: all required evidence is present", class_="present")
    elif is_correct(report):
        yield _tag("h2", "Correct, but not enough to open the gate", class_="missing")
    else:
        yield _tag("h2", "Failed or unfinished", class_="failing")
    yield _table(_facts(report))
    if drawn := [series for series in report.series if series.points]:
        yield _tag("h2", "Latency and lag")
        yield _tag("div", *map(plot, drawn), class_="plots")
    titles = {step.id: step.title for step in report.plan.steps}
    required = REQUIREMENTS[report.phase]
    titles |= required.invariants | {name: meaning for name, (_, meaning) in required.thresholds.items()}
    figures = {step.id: _pairs(step.figures.items()) for step in report.steps} | (report.methods or {})

    def row(check: Check) -> list[str | Element]:
        notes = filter(None, [titles.get(check.name), check.detail, figures.get(check.name)])
        status = _tag("b", check.standing, class_=check.standing)
        return [check.name, status, _tag("div", *(_tag("div", note) for note in notes))]

    for group, checks in itertools.groupby(judge(report), key=lambda check: check.group):
        yield _tag("h2", group)
        yield _table(map(row, checks))


def plot(series: Series, label: Callable[[int], str] = "{:,} s".format) -> Element:
    """Draw a series. `label` words a tick of the time axis, given its seconds."""
    points = sorted(series.points)
    values = [value for _, value in points]
    start, low = points[0][0] // 1000, min(0, *values)
    x_step, y_step = _step(points[-1][0] / 1000 - start), _step(max(values) - low)

    def x(ticks: float) -> str:
        return f"{LEFT + ticks / TICKS * (RIGHT - LEFT):.1f}"

    def y(ticks: float) -> str:
        return f"{BOTTOM - ticks / TICKS * (BOTTOM - TOP):.1f}"

    picture = _tag("svg", viewBox="0 0 480 216", role="img", aria_label=series.name)
    for tick in range(TICKS + 1):
        value, moment = f"{low + tick * y_step:,}", label(start + tick * x_step)
        picture.append(_tag("line", x1=x(0), x2=x(TICKS), y1=y(tick), y2=y(tick)))
        picture.append(_tag("text", value, x=x(-0.08), y=y(tick - 0.08), text_anchor="end"))
        picture.append(_tag("text", moment, x=x(tick), y=y(-0.42), text_anchor="middle"))
    drawn = points[:1] + points  # The first is drawn twice, so that a series of one still shows as a dot.
    line = (f"{x((ms / 1000 - start) / x_step)},{y((height - low) / y_step)}" for ms, height in drawn)
    picture.append(_tag("polyline", points=" ".join(line)))
    return _tag("figure", _tag("figcaption", f"{series.name} ({series.unit}; peak {max(values):,})"), picture)


def _step(span: float) -> int:
    """The smallest round distance between ticks with which an axis covers the span."""
    rounds = (digit * int(10**power) for power in itertools.count() for digit in (1, 2, 3, 4, 5, 8))
    return next(step for step in rounds if step * TICKS >= span)


def _pairs(pairs: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{name} {value}" for name, value in pairs)


def _table(rows: Iterable[Sequence[str | Element]]) -> Element:
    return _tag("table", *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _tag(tag: str, /, *children: str | Element, **attributes: str) -> Element:
    """Make an element that holds one text, or other elements. Serialising it escapes both text and values."""
    element = Element(tag, {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()})
    for child in children:
        if isinstance(child, str):
            element.text = child
        else:
            element.append(child)
    return element
