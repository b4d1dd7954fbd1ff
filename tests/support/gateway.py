"""A server in front of SeaweedFS, for what only the clouds do: regions, throttling and odd keys."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit


def s3_error(status, code, **headers):
    body = f"<Error><Code>{code}</Code><Message>Refused</Message></Error>".encode()
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, body


class Gateway(ThreadingHTTPServer):
    """Answers with what `rule(request)` returns: a status, headers and a body, or None to pass the
    request on. It keeps the Host, so SeaweedFS checks each signature. It also works as a proxy."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, s3, rule=lambda _: None):
        super().__init__(("127.0.0.1", 0), GatewayHandler)
        self.port, self.rule, self.asked = s3.port, rule, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = s3.env | {"AWS_ENDPOINT_URL": self.url}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def forward(self, request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.getheaders()), reply.read()

    def stop(self):
        self.shutdown()
        self.server_close()


class GatewayHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        request = SimpleNamespace(method=self.command, path=path, headers=self.headers, body=body)
        self.server.asked.append(request)
        status, headers, body = self.server.rule(request) or self.server.forward(request)
        headers.pop("Transfer-Encoding", None)
        if self.command != "HEAD":
            headers["Content-Length"] = len(body)
        with contextlib.suppress(OSError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
