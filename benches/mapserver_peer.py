"""MapServer as a persistent WMS, for the system's Python: mapserver_peer.py MAPFILE PORT.

As under FastCGI, one process answers one request at a time and keeps its fonts and projections.
Unlike there, the mapfile is parsed only once.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import mapscript

MAP = mapscript.mapObj(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # The headers and the body leave in one write.
    wbufsize = 1 << 22

    def do_GET(self) -> None:
        request = mapscript.OWSRequest()
        request.loadParamsFromURL(self.path.partition("?")[2])
        mapscript.msIO_installStdoutToBuffer()
        MAP.clone().OWSDispatch(request)
        media_type = mapscript.msIO_stripStdoutBufferContentType()
        mapscript.msIO_stripStdoutBufferContentHeaders()
        body = mapscript.msIO_getStdoutBufferBytes()
        self.send_response_only(200 if media_type.startswith("image/") else 500)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class QuietServer(HTTPServer):
    def handle_error(self, *_: object) -> None:
        """The load generator leaves in the middle of a request."""
        if not isinstance(sys.exception(), ConnectionError):
            raise


if __name__ == "__main__":
    QuietServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
