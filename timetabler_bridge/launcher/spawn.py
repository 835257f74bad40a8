"""Become the process that a JSON file describes. Supervisor starts every process through this.

The file is read at each start, so a restart picks up new settings, and no path or secret has to
survive the quoting rules of supervisor's configuration.
"""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    description = Path(sys.argv[1])
    process = json.loads(description.read_text())
    description.with_suffix(".pid").write_text(str(os.getpid()))
    # Enter the folder first: the unprivileged user may not be allowed into its parents.
    os.chdir(process["folder"])
    if process["run_as"]:
        user, group = process["run_as"]
        os.setgroups([])
        os.setgid(group)
        os.setuid(user)
    os.execve(process["command"][0], process["command"], process["environment"])
