"""An outside timetabler sends one change, safely. Needs only the standard library.

BRIDGE_API_KEY=... python push_changes.py https://bridge.example REQUEST_ID
"""

import json
import os
import sys
import time
import urllib.error
import urllib.request

ATTEMPTS = 30
CHANGES = [
    {"type": "location", "id": "lab", "state": {"name": "Optics Lab", "capacity": 36}},
    {
        "type": "activity",
        "id": "optics-exam",
        "state": {
            "name": "Optics exam",
            "locations": ["lab"],
            "occurrences": [{"start": "2027-05-17T09:30", "end": "2027-05-17T11:30"}],
        },
    },
]


def push(address, key, request_id, changes):
    """Send the same request until it is answered. Its id makes sure that it is applied only once."""
    request = urllib.request.Request(
        f"{address}/api/v1/timetable/changes",
        data=json.dumps({"request_id": request_id, "changes": changes}).encode(),
        headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
    )
    for _ in range(ATTEMPTS):
        try:
            with urllib.request.urlopen(request, timeout=30) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            if error.code < 500:
                problem = json.load(error)
                sys.exit(f"Refused ({problem['code']}): {problem['detail']}")
        except OSError:
            pass  # No answer says nothing about the outcome.
        time.sleep(1)
    sys.exit("No answer. Send the same request id again later.")


if __name__ == "__main__":
    print(json.dumps(push(sys.argv[1], os.environ["BRIDGE_API_KEY"], sys.argv[2], CHANGES)))
