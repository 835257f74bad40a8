"""What stands in front of a production site: it ends TLS, and does what the production guide asks."""

import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.browser.tools import SITE


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["X-Forwarded-Proto"]
        self.headers["X-Forwarded-Proto"] = self.server.scheme
        with closing(HTTPConnection("127.0.0.1", self.server.upstream, timeout=90)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
        self.server.before_answering(self.command)
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = forward

    def handle(self):
        with suppress(OSError):  # A browser hangs up on what it no longer wants.
            super().handle()


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream, self.scheme = upstream, "https" if tls else "http"
        self.url = f"{self.scheme}://{SITE}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def before_answering(self, method):
        """A test replaces this to hold an answer back."""


@contextmanager
def running(proxy):
    threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
    with proxy:
        try:
            yield proxy
        finally:
            proxy.shutdown()


def self_signed(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={SITE}".split()
    subprocess.run(
        ["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
