"""Lists that are kept by hand agree with the code: the docs, their links and paths, and the wheel's data."""

import re
import tomllib

import pytest
from django.core.management import get_commands
from django.utils.text import slugify

from apps.core.api.problems import FRAMEWORK_CODES
from timetabler_bridge.launcher.cli import build_parser
from timetabler_bridge.paths import ROOT

SOURCE = ("apps/**/*.py", "config/**/*.py", "timetabler_bridge/**/*.py")
TOP_FOLDERS = "apps|config|deploy|docs|fixtures|static|templates|tests|timetabler_bridge"


def found(pattern, *globs):
    texts = [path.read_text(encoding="utf-8") for glob in globs for path in ROOT.glob(glob)]
    matches = {match for text in texts for match in re.findall(pattern, text, re.MULTILINE)}
    assert matches, f"Nothing in {globs} matches {pattern}"
    return matches


def in_first_column(page):
    """Return the first word of each code span in the first column of a page's tables."""
    cells = found(r"^\| (.*?) \|", f"docs/reference/{page}")
    return {span.split()[0] for cell in cells for span in re.findall(r"`(.+?)`", cell)}


def test_the_settings_page_has_every_setting_and_no_other():
    read = {f"BRIDGE_{name}" for name in found(r'\benv\.\w+\(\s*"(\w+)"', "config/settings.py")}
    read |= found(r"\$\{(BRIDGE_\w+):", "deploy/supervisor/start")
    read |= found(r'environ\.get\("(BRIDGE_\w+)"', *SOURCE)
    assert found(r"`(BRIDGE_\w+)`", "docs/reference/settings.md") == read


def test_the_commands_page_has_every_management_command():
    ours = {name for name, app in get_commands().items() if app.startswith("apps.")}
    assert ours - in_first_column("commands.md") == set()


def test_the_launcher_page_has_every_launcher_command():
    commands = set(re.findall(r"^ {4}(\w+)", build_parser().format_help(), re.MULTILINE))
    assert "demo" in commands
    assert commands - in_first_column("launcher.md") == set()


def test_the_errors_page_has_every_code():
    codes = found(r'^    code = "(\w+)"', *SOURCE) | found(r'BadEnvelope\("(\w+)"', *SOURCE)
    codes |= {*FRAMEWORK_CODES.values(), *found(r'problem\(\s*\d+, "(\w+)"', *SOURCE)}
    assert codes - found(r"`(\w+)`", "docs/reference/errors.md") == set()


@pytest.mark.parametrize("glob", ["README.md", "docs/**/*.md"])
def test_every_link_leads_to_a_file_and_a_heading(glob):
    broken = []
    for page in ROOT.glob(glob):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            text = target.read_text("utf-8") if anchor and target.exists() else ""
            headings = map(slugify, re.findall(r"^#+ (.+)", text, re.MULTILINE))
            if not target.exists() or (anchor and anchor not in headings):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_list_of_guides_has_every_guide():
    guides = {page.name for page in ROOT.glob("docs/how-to/*.md")} - {"README.md"}
    assert found(r"^- \[.+?\]\(([\w-]+\.md)\)", "docs/how-to/README.md") == guides


def test_every_source_path_in_the_docs_exists():
    paths = found(rf"`((?:{TOP_FOLDERS})/[^`\s:]*)", "README.md", "docs/**/*.md")
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_the_readme_says_what_every_app_is_for():
    apps = {path.parent.name for path in ROOT.glob("apps/*/__init__.py")}
    assert found(r"`apps/(\w+)`", "README.md") == apps


def test_the_wheel_takes_every_data_folder_that_the_code_reads():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    folders = found(r'data_dir\("(\w+)"\)', *SOURCE)
    assert included == {name: f"timetabler_bridge/data/{name}" for name in folders}
