"""Loopback proxies in front of a Server. Each is a context manager with a `url` and a `kubeconfig`."""

import itertools
import json
import queue
import socket
import socketserver
import ssl
import struct
import threading
import time
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler

from urllib3 import HTTPHeaderDict

_PER_HOP = ("host", "connection", "content-length", "transfer-encoding")


def _spawn(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Listener(socketserver.ThreadingTCPServer):
    """Calls `serve(connection)` on a thread for each connection, and counts them in `connections`."""

    daemon_threads = True
    request_queue_size = 256
    scheme = "https"

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.server = server
        self.port = self.server_address[1]
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self.kubeconfig = server.write_kubeconfig(server.folder / f"kubeconfig-{self.port}", self.url)
        self.connections = 0
        self.closing = threading.Event()
        self._open = set()

    def __enter__(self):
        _spawn(self.serve_forever, 0.01)
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def environment(self, **extra):
        """Server.environment, with this proxy in the server's place."""
        return self.server.environment(KUBECONFIG=str(self.kubeconfig), **extra)

    def verify_request(self, connection, address):
        self.connections += 1
        return True

    def finish_request(self, connection, address):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._open.add(connection)
        with suppress(OSError):
            self.serve(connection)
        self._open.discard(connection)


def relay(client, port, delay=0.0):
    """Join a connection to a loopback port, with `delay` seconds added to each round trip."""

    def read(source, pending):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                pending.put((time.monotonic() + delay / 2, data))
        pending.put((0, b""))

    def carry(source, sink):
        # Chunks travel side by side, as on a wire: a long answer is late once, not once for each chunk.
        pending = queue.SimpleQueue()
        _spawn(read, source, pending)
        with suppress(OSError):
            while (chunk := pending.get())[1]:
                time.sleep(max(chunk[0] - time.monotonic(), 0))
                sink.sendall(chunk[1])
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    time.sleep(delay)  # TCP's handshake, which the kernel has already answered.
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = _spawn(carry, upstream, client)
        carry(client, upstream)
        back.join()


class TcpProxy(Listener):
    """A load balancer that gives each connection to the next server, `delay` seconds of round trip away."""

    def __init__(self, *servers, delay=0.0):
        super().__init__(servers[0])
        self.delay = delay
        self._turns = itertools.cycle(servers)

    def serve(self, connection):
        relay(connection, next(self._turns).port, self.delay)


class Tunnel(Listener):
    """An HTTP CONNECT or SOCKS5 proxy. It notes each (address, login) `asked`, and joins the server."""

    def __init__(self, server, scheme="http"):
        self.scheme = scheme
        super().__init__(server)
        self.asked = []

    def serve(self, connection):
        with connection.makefile("rwb", buffering=0) as stream:
            self.asked.append(self._socks(stream) if self.scheme == "socks5" else self._connect(stream))
        relay(connection, self.server.port)

    def _connect(self, stream):
        address = stream.readline().split()[1].decode()
        login = parse_headers(stream).get("Proxy-Authorization", "").removeprefix("Basic ")
        stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return address, b64decode(login).decode()

    def _socks(self, stream):
        def counted():
            return stream.read(stream.read(1)[0])

        stream.read(1)
        login, with_password = "", 2 in counted()
        stream.write(b"\5\2" if with_password else b"\5\0")
        if with_password:
            stream.read(1)
            login = f"{counted().decode()}:{counted().decode()}"
            stream.write(b"\1\0")
        host = counted().decode() if stream.read(4)[3] == 3 else socket.inet_ntoa(stream.read(4))
        port = int.from_bytes(stream.read(2))
        stream.write(b"\5\0\0\1" + bytes(6))
        return f"{host}:{port}", login


@dataclass
class Reply:
    """`body` is bytes, or any other value to be sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})

    @classmethod
    def failure(cls, status, message="made up by the test", **headers):
        """A Status, as the API server would send it. Retry_After=1 gives a Retry-After header."""
        body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": status}
        named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        return cls(status, body, {"Content-Type": "application/json", **named})

    @property
    def data(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()

    def json(self):
        return json.loads(self.data)


class _Ended(Exception):
    """The hook has finished with the connection."""


class Exchange(BaseHTTPRequestHandler):
    """One request, for a hook to read or change: `method`, `path` (with the query), `headers`, `body`."""

    protocol_version = "HTTP/1.1"

    def forward(self):
        """The real server's Reply, uncompressed. The client gets it only if the hook returns it."""
        dropped = (*_PER_HOP, "accept-encoding")
        sent = HTTPHeaderDict([pair for pair in self.headers.items() if pair[0].lower() not in dropped])
        real = self.server.server
        got = real.http.request(
            self.method, real.url + self.path, body=self.body or None, headers=sent, redirect=False
        )
        return Reply(got.status, got.data, got.headers)

    def json(self):
        return json.loads(self.body)

    def reset(self):
        """End the connection with no answer. After forward(), the server has acted and nobody is told."""
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raise _Ended

    def stall(self):
        """Say nothing more until the proxy closes."""
        self.server.closing.wait()
        raise _Ended

    def cut(self, reply, *, stall=False):
        """Send the headers and half of the body, then close the connection or stall."""
        self._send(reply, len(reply.data) // 2)
        if stall:
            self.stall()
        raise _Ended

    def trickle(self, reply, interval=0.05):
        """Send the body a byte at a time, so that no single read times out."""
        self._send(reply, 0)
        for byte in reply.data:
            if self.server.closing.wait(interval):
                break
            self.wfile.write(bytes([byte]))
        raise _Ended

    def _send(self, reply, length=None):
        data = reply.data
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name.lower() not in _PER_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[:length])

    def _serve(self):
        self.method = self.command
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.method, self.path))
        try:
            self._send(self.server.hook(self) or self.forward())
        except _Ended:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def log_message(self, *_):
        pass


class HttpProxy(Listener):
    """Ends TLS and calls `hook(exchange)` for each request, on that connection's thread.

    The hook returns a Reply, or None to have the request forwarded, or ends in one of Exchange's faults.
    `hook` may be replaced at any time, and `requests` lists each (method, path) seen. Tokens pass through;
    client certificates cannot. `certificate` is a trustme leaf to present in place of a good one.
    """

    def __init__(self, server, hook=lambda exchange: None, *, certificate=None):
        super().__init__(server)
        self.hook = hook
        self.requests = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        (certificate or server.ca.issue_cert("127.0.0.1")).configure_cert(self._tls)

    def serve(self, connection):
        with self._tls.wrap_socket(connection, server_side=True) as secured:
            Exchange(secured, ("127.0.0.1", 0), self)
