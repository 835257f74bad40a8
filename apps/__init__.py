import timetabler_bridge.renames  # noqa: F401 - installs the hook for released import paths
