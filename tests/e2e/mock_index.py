"""Serves a folder on loopback, as a package index or a conda channel that can be made to fail."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class MockIndex(ThreadingHTTPServer):
    """`fault` maps a request's path to None, a status, "slow" or "cut"."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None
        self.login = None
        self.dates = {}
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that give up are what is being tested."""

    def content(self, path):
        """The type and bytes at a path: a project's page under /simple/, else a file."""
        if not path.startswith("/simple/"):
            file = self.folder / path.lstrip("/")
            return ("application/octet-stream", file.read_bytes()) if file.is_file() else None
        names = [wheel.name for wheel in self.folder.glob(path.split("/")[2].replace("-", "_") + "-*.whl")]
        if not names:
            return None
        if not self.dates:
            return "text/html", "".join(f'<a href="/{name}">{name}</a>\n' for name in names).encode()
        files = [
            {
                "filename": name,
                "url": f"/{name}",
                "hashes": {},
                "upload-time": self.dates[name] + "T12:00:00Z",
            }
            for name in names
        ]
        return "application/vnd.pypi.simple.v1+json", json.dumps({"files": files}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        path = unquote(self.path)
        index.requests.append(path)
        fault = index.fault(path)
        if index.login and self.headers["Authorization"] != "Basic " + base64.b64encode(index.login).decode():
            fault = 401
        if fault == "slow":
            index.closing.wait()
            return
        content = index.content(path)
        if isinstance(fault, int) or content is None:
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        kind, body = content
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
