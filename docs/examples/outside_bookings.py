"""An outside booking system takes part in both directions. Needs `pip install standardwebhooks`.

export BRIDGE_API_KEY=...
python outside_bookings.py ADDRESS push FILE    Make each booking in a JSON file so here.
python outside_bookings.py ADDRESS follow COPY  Bring a JSON copy of all bookings up to date.
BRIDGE_WEBHOOK_SECRET=... python outside_bookings.py ADDRESS listen COPY PORT
                                                The same, whenever a webhook says that there is news.
"""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

from standardwebhooks import Webhook, WebhookVerificationError

ATTEMPTS = 30
TIMEOUT_SECONDS = 30
POLL_SECONDS = 60
MAX_EVENT_BYTES = 8 * 1024 * 1024


def call(address, method, path, body=None):
    """Send the same request until it is answered. Give the reply, which has a `code` if it is a refusal."""
    request = urllib.request.Request(
        f"{address}/api/v1/{path}",
        method=method,
        data=body and json.dumps(body).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['BRIDGE_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    for _ in range(ATTEMPTS):
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            if error.code < 500:
                return json.load(error)
        except OSError:
            pass  # No answer says nothing about the outcome, and a repeat is harmless.
        time.sleep(1)
    sys.exit("No answer. Run this again later.")


def push(address, file):
    """Each booking names the version that it makes, so a change made meanwhile is never overwritten."""
    refused = False
    for id, booking in json.loads(Path(file).read_text(encoding="utf-8")).items():
        path = f"bookings/{quote(id, safe='')}"
        if booking.get("cancel"):
            reply = call(address, "DELETE", f"{path}?version={booking['version']}")
        else:
            reply = call(address, "PUT", path, booking)
        refused |= "code" in reply
        print(id, f"refused: {reply['code']}" if "code" in reply else reply["status"])
    sys.exit(refused)


def follow(address, file):
    """The cursor is stored together with the bookings, so a crash can neither skip nor lose a change."""
    path, draft = Path(file), Path(f"{file}.new")
    copy = json.loads(path.read_bytes()) if path.exists() else {"cursor": None, "bookings": {}}
    while True:
        page = call(address, "GET", f"bookings?after={copy['cursor']}" if copy["cursor"] else "bookings")
        if "code" in page:
            sys.exit(f"Refused ({page['code']}): {page['detail']}")
        if page.get("restarted"):  # A restore may have taken bookings away, or put back older versions.
            print("The service was restored from a backup. Compare the new copy with your own records.")
            copy["bookings"] = {}
        copy["bookings"] |= {booking["id"]: booking for booking in page["results"]}
        copy["cursor"] = page["cursor"]
        if not page["next"]:
            break
    draft.write_text(json.dumps(copy), encoding="utf-8")
    draft.replace(path)


def listen(address, file, port):
    """An event is only a reason to look, so one that is late, repeated or lost does no harm."""
    webhook = Webhook(os.environ["BRIDGE_WEBHOOK_SECRET"])

    class Receiver(BaseHTTPRequestHandler):
        timeout = TIMEOUT_SECONDS

        def do_POST(self):
            try:
                body = self.rfile.read(min(abs(int(self.headers["Content-Length"] or 0)), MAX_EVENT_BYTES))
                event = webhook.verify(body, dict(self.headers))
            except (ValueError, WebhookVerificationError):
                self.send_error(401)
                return
            print(event["type"], event["data"]["id"], flush=True)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", int(port)), Receiver) as server:
        server.timeout = POLL_SECONDS
        while True:
            follow(address, file)
            server.handle_request()


if __name__ == "__main__":
    actions = {"push": push, "follow": follow, "listen": listen}
    if len(sys.argv) < 4 or sys.argv[2] not in actions:
        sys.exit(__doc__)
    actions[sys.argv[2]](sys.argv[1], *sys.argv[3:])
