from timetabler_bridge.acceptance.cli import build_parser
from timetabler_bridge.launcher.cli import run_command

run_command(build_parser().parse_args())
