"""nginx and Valkey on loopback, and an HTTP server that misbehaves to order."""

import contextlib
import hashlib
import re
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from support.programs import need
from support.seaweed import free_ports
from support.server import wait_until


def is_side_file(path):
    return path.partition("?")[0].endswith((".aux.xml", ".msk", ".vat.dbf", ".ovr"))


class Service:
    """A program that is ready once its port is open."""

    def __init__(self, command, port):
        self.command, self.port = list(map(str, command)), port
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(self.is_listening)

    def is_listening(self):
        assert self.process.poll() is None, f"{self.command[0]} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


class Valkey(Service):
    PASSWORD = "cache-password"

    def __init__(self, folder):
        (port,) = free_ports(1)
        self.url = f"redis://:{self.PASSWORD}@127.0.0.1:{port}"
        flags = ["--bind", "127.0.0.1", "--port", port, "--requirepass", self.PASSWORD]
        super().__init__([need("valkey-server"), *flags, "--save", "", "--dir", folder], port)


class Nginx(Service):
    """`servers` is its `http` block, in which PORT stands for its own."""

    def __init__(self, folder, servers):
        (port,) = free_ports(1)
        folder.mkdir()
        self.url, self.log = f"http://127.0.0.1:{port}", folder / "access.log"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {temporary}"
            "log_format own '$request_method $uri $status $body_bytes_sent $http_range';"
            f"access_log {self.log} own; {servers.replace('PORT', str(port))} }}"
        )
        flags = ["-p", folder, "-c", folder / "nginx.conf", "-e", folder / "error.log"]
        super().__init__([need("nginx"), *flags], port)

    def reads(self):
        """The bytes sent for each GET since the last call, but for a raster's side files."""
        # It has one thread, so once this is answered all before it are logged.
        with requests.Session() as session:
            session.trust_env = False
            session.options(self.url)
        lines = [line.split() for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        return [int(line[-2]) for line in lines if line[0] == "GET" and not is_side_file(line[1])]


class Unruly(ThreadingHTTPServer):
    """Serves `content` at every path but a side file's, in ranges, and ignores If-Match. Each
    request takes the next of `faults`: a status, "cut" for half an answer, or "stall" for none
    until `released` is set."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, content=b""):
        super().__init__(("127.0.0.1", 0), UnrulyHandler)
        self.content, self.faults, self.asked = content, [], []
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class UnrulyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if is_side_file(self.path):
            return self.send_error(404)
        server = self.server
        server.asked.append(self.headers)
        fault = server.faults.pop(0) if server.faults else None
        if fault == "stall":
            server.released.wait()
        with contextlib.suppress(OSError):
            if isinstance(fault, int):
                return self.send_error(fault)
            content = server.content
            first, last = map(int, re.findall(r"\d+", self.headers["Range"] or "0-0"))
            body = content[first : last + 1]
            self.send_response(206)
            self.send_header(
                "Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(content)}"
            )
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_PUT = do_CONNECT = do_GET

    def log_message(self, *_):
        pass
