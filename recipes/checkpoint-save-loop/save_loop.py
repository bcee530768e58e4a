"""Save a tree of arrays to a bucket again and again, as a training job saves its checkpoints.

Every array is opened with a context of its own, and so has its own connection to the bucket. The bucket and
the token service are a mock that this script starts on 127.0.0.1; no other host is contacted. Two things make
a rare event in production frequent here: the mock's tokens expire at once, so that every request refreshes
one, and the service account has many scopes (--scopes), so that a refresh takes longer.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Dict, Iterator, Tuple
from urllib.parse import parse_qs, unquote, urlsplit

# Each of these makes tensorstore take its tokens from somewhere other than the mock.
CREDENTIAL_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "GOOGLE_AUTH_TOKEN_FOR_TESTING")


class MockCloud(ThreadingHTTPServer):  # crashbisect: keep
    """A bucket that keeps its objects in memory, and the token service of a cloud VM."""

    # All connections open at the same moment, and one that is dropped retries only after a second.
    request_queue_size = 1024

    def __init__(self, scopes: int) -> None:
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        # A corrupted heap might hand a scope to curl, so the scopes too are URLs on the mock.
        urls = [f"http://{self.host}/auth/scope-{n:05d}" for n in range(scopes)]
        self.account = json.dumps({"email": "trainer", "scopes": urls}).encode()
        self.objects: Dict[str, Tuple[int, bytes]] = {}
        self.generations = itertools.count(1)
        self.gave_token = False

    def server_bind(self) -> None:
        # HTTPServer's own would look up the machine's name, which can mean a DNS query.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, request: object, client_address: object) -> None:
        # A client that crashes resets its connections; a traceback for each would bury the crash.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class MockHandler(BaseHTTPRequestHandler):  # crashbisect: keep
    server: MockCloud
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path.startswith("/storage/v1/b/"):
            self.download(unquote(path.partition("/o/")[2]))
        elif path.endswith("/token"):
            self.server.gave_token = True
            self.reply(200, b'{"token_type": "Bearer", "access_token": "mock", "expires_in": 1}')
        elif "/service-accounts/" in path:
            self.reply(200, self.server.account)
        else:
            self.reply(200 if path == "/" else 404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        names = parse_qs(url.query).get("name")
        if not url.path.startswith("/upload/storage/v1/b/") or not names:
            self.reply(404)
            return
        generation = next(self.server.generations)
        self.server.objects[names[0]] = (generation, body)
        self.reply(200, json.dumps({"name": names[0], "generation": str(generation)}).encode())

    def download(self, name: str) -> None:
        if name in self.server.objects:
            generation, body = self.server.objects[name]
            self.reply(200, body, generation)
        else:
            self.reply(404)

    def reply(self, status: int, body: bytes = b"", generation: int = 0) -> None:
        self.send_response(status)  # adds the Date header, without which a read fails
        self.send_header("Content-Length", str(len(body)))
        if generation:
            self.send_header("x-goog-generation", str(generation))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""


@contextlib.contextmanager
def mock_cloud(scopes: int) -> Iterator[str]:  # crashbisect: keep
    """Serve the mock from a child process, out of reach of this one's heap, and yield its host:port."""
    server = MockCloud(scopes)
    parent_gone, parent_alive = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(parent_alive)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.read(parent_gone, 1)  # returns when the parent is done, or dead
        os._exit(0 if server.gave_token else 1)
    # After an exception, requests are still in flight: the mock then keeps its port until this process ends.
    yield server.host
    os.close(parent_alive)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit("tensorstore never asked the mock for a token, so this run tested nothing")


def confine_to_mock(host: str, empty_home: str) -> None:  # crashbisect: keep
    """Point every endpoint at the mock. GCE_METADATA_ROOT is read at each request: it must stay set."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["HOME"] = empty_home
    os.environ["TENSORSTORE_GCS_HTTP_URL"] = f"http://{host}"
    os.environ["GCE_METADATA_ROOT"] = host


async def train(arrays: int, saves: int) -> None:
    # Imported only now that every endpoint is the mock.
    import numpy as np
    import tensorstore as ts

    async def save(path: str, values: np.ndarray) -> None:
        spec = {
            "driver": "zarr",
            "kvstore": {"driver": "gcs", "bucket": "mock-checkpoints"},
            "path": path,
            "metadata": {
                "shape": values.shape,
                "chunks": values.shape,
                "dtype": values.dtype.str,
                "compressor": None,
            },
        }
        store = await ts.open(spec, create=True, context=ts.Context())
        await store.write(values)

    # Never zero: older releases delete a chunk of zeros instead of writing it.
    tree = {f"layer_{n}/kernel": np.full((8, 8), n + 1, np.float32) for n in range(arrays)}
    for step in range(1, saves + 1):
        await asyncio.gather(*(save(f"step_{step}/{name}", values * step) for name, values in tree.items()))
        print(f"saved checkpoint {step}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrays", type=positive, default=32, help="arrays in a checkpoint, saved at once")
    parser.add_argument("--saves", type=positive, default=2, help="checkpoints to save")
    parser.add_argument("--scopes", type=positive, default=1000, help="scopes of the service account")
    options = parser.parse_args()
    for name in CREDENTIAL_VARIABLES:  # crashbisect: keep
        if name in os.environ:
            sys.exit(f"unset {name}: this workload must take its tokens from its own mock")
    with tempfile.TemporaryDirectory() as home, mock_cloud(options.scopes) as host:
        confine_to_mock(host, home)  # crashbisect: keep
        asyncio.run(train(options.arrays, options.saves))


if __name__ == "__main__":
    main()
