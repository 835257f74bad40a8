from timetabler_bridge.launcher.cli import main

main()
