"""An HTTP server on loopback whose answers a test scripts, and which records its requests."""

import contextlib
import hashlib
import re
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

MODIFIED = "Mon, 02 Jan 2023 03:04:05 GMT"


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Message


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    chunked: bool = False
    """Whether the body is sent with no length, as one that is being generated is."""


def static(request, content, **headers):
    """The answer of an ordinary file server, by RFC 9110. In a header's name, _ stands for -."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    etag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"ETag": etag, "Last-Modified": MODIFIED} | headers
    if request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
        return Answer(412)
    if "Range" not in request.headers:
        return Answer(200, content, headers)
    first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
    if not (body := content[first : last + 1]):
        return Answer(416)
    headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(content)}"
    return Answer(206, body, headers)


def redirect(url):
    return Answer(302, headers={"Location": url})


class Origin(ThreadingHTTPServer):
    """`files` maps a path to its bytes, or to a function from a `Request` to an `Answer`. `missing`
    answers for other paths; if it returns None, the connection is dropped."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), OriginHandler)
        self.files, self.requests = {}, []
        self.missing = lambda _: Answer(404)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def put(self, path, content):
        self.files[path.partition("?")[0]] = content
        return self.url + path

    def count(self, path, method="GET"):
        return sum(request.path == path and request.method == method for request in self.requests)

    def take_paths(self):
        """The sorted paths of the requests since the last call."""
        requests, self.requests = self.requests, []
        return sorted(request.path for request in requests)

    def stop(self):
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def web_server(folder):
    """An `Origin` that serves the files in and below a folder, as they are when it is asked."""

    def answer(request):
        path = folder / request.path.lstrip("/")
        return static(request, path.read_bytes()) if path.is_file() else Answer(404)

    origin = Origin()
    origin.missing = answer
    try:
        yield origin
    finally:
        origin.stop()


class OriginHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Origin

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(self.command, unquote(url.path), url.query, self.headers)
        self.server.requests.append(request)
        file = self.server.files.get(request.path, self.server.missing)
        answer = file(request) if callable(file) else static(request, file)
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        body, framing = answer.body, {"Content-Length": str(len(answer.body))}
        if answer.chunked:
            body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
            framing = {"Transfer-Encoding": "chunked"}
        for name, value in (framing | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
