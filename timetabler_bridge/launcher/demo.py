"""The demo: set up a sandbox, tell its story, and say how to look around."""

import secrets
from datetime import date, datetime, timedelta

import httpx
import msgspec
from rich.console import Console

from timetabler_bridge.launcher.demo_story import OPERATOR, ORGANISER, ORGANISER_ADDRESS, SCOPE, ZONE, Story
from timetabler_bridge.launcher.home import write_private
from timetabler_bridge.launcher.output import LauncherError, step
from timetabler_bridge.launcher.stack import Stack


class Memory(msgspec.Struct):
    """What a second demo in the same home needs from the first. Keys are shown only once."""

    first_day: date
    api_key: str
    password: str = ""
    site_password: str = ""


def run_demo(stack: Stack, *, stop_afterwards: bool) -> None:
    """Tell the story. A step that does not turn out as told raises LauncherError."""
    keep_running = stack.is_running() and not stop_afterwards
    try:
        stack.up()
        memory = _set_up(stack)
        story = Story(stack, memory.first_day, memory.api_key)
        if story.mode() == "paused":  # An earlier demo was stopped part-way.
            story.cut_over()
        story.mirror_the_term()
        story.move_a_class()
        story.book_a_room()
        if story.mode() == "mirror_only":
            story.refuse_a_timetabled_room()
        story.cut_over()
        story.book_a_timetabled_room()
        story.refuse_a_clash_from_each_side()
        story.race_for_a_room()
        story.divide_a_room()
        story.displace_a_booking()
        keep_running = not stop_afterwards
    except httpx.TransportError as error:
        raise LauncherError(f"The API did not answer: {error!r}") from error
    finally:
        if not keep_running:
            stack.down()
    _say_goodbye(stack, memory)


def _set_up(stack: Stack) -> Memory:
    path = stack.home / "demo.json"
    if path.exists():
        memory = msgspec.json.decode(path.read_bytes(), type=Memory)
    else:
        with step(f"Creating the sandbox scope '{SCOPE}'"):
            scope = stack.manage_json("create_scope", SCOPE, "--timezone", ZONE.key, "--sandbox")
        today = datetime.now(ZONE).date()
        memory = Memory(today - timedelta(days=today.weekday()), scope["api_key"])
        write_private(path, msgspec.json.encode(memory).decode())
    if not memory.password:
        memory.password = secrets.token_urlsafe(12)
        with step("Creating a login for the console"):
            for role in stack.state.roles:
                stack.manage(
                    *("createsuperuser", "--no-input", "--username", OPERATOR),
                    *("--email", f"{OPERATOR}@example.org"),
                    side=role,
                    settings={"DJANGO_SUPERUSER_PASSWORD": memory.password},
                )
        write_private(path, msgspec.json.encode(memory).decode())
    if not memory.site_password:
        with step("Creating a login for the booking site"):
            memory.site_password = stack.manage_json(
                *("create_user", ORGANISER, "--name", "Organiser 1", "--email", ORGANISER_ADDRESS),
                *("--role", "Self-service", "--scope", SCOPE),
            )["password"]
        write_private(path, msgspec.json.encode(memory).decode())
    return memory


def _say_goodbye(stack: Stack, memory: Memory) -> None:
    out = Console(markup=False, highlight=False, soft_wrap=True)
    if not stack.is_running():
        out.print("\nThe demo passed, and the stack is stopped.", style="bold green")
        return
    out.print("\nThe stack is running. The `down` command stops it.\n", style="bold green")
    for url in dict.fromkeys([stack.timetabler_url, stack.booking_url]):
        out.print(f"Console   {url}/admin/")
    out.print(f"Login     {OPERATOR}")
    out.print(f"Password  {memory.password}")
    out.print(f"API       {stack.timetabler_url}/api/v1/")
    out.print(f"API key   {memory.api_key}")
    out.print(f"\nBooking site   {stack.booking_url}/book/")
    out.print(f"Site login     {ORGANISER}")
    out.print(f"Site password  {memory.site_password}")
