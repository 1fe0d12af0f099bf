"""What stands behind the proxies: nginx, a slow server and a name server."""

import contextlib
import random
import socket
import socketserver
import subprocess
import threading
import time
from functools import cache
from pathlib import Path

from .process import Process
from .sandbox import LOOPBACK, SCRATCH, new_port

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

DOMAIN = "bench.test"  # every name under it is loopback
NAME = f"origin.{DOMAIN}"
HTTP_PORT = new_port()
TLS_PORT = new_port()
HTTP = f"http://{LOOPBACK}:{HTTP_PORT}"
HTTPS = f"https://{NAME}:{TLS_PORT}"

CA_CERTIFICATE = SCRATCH / "ca.pem"
CA_KEY = SCRATCH / "ca.key"
CERTIFICATE = SCRATCH / "origin.pem"  # for NAME
KEY = SCRATCH / "origin.key"
FILES = SCRATCH / "www"
UPLOADED = FILES / "upload"

_NGINX_CONFIGURATION = f"""
daemon off;
master_process off;
pid {SCRATCH}/nginx.pid;
events {{ worker_connections 16384; }}
http {{
    access_log off;
    sendfile on;
    tcp_nopush on;
    open_file_cache max=16;
    keepalive_requests 1000000000;
    client_max_body_size 0;
    client_body_buffer_size 256k;
    client_body_temp_path {SCRATCH}/nginx;
    fastcgi_temp_path {SCRATCH}/nginx;
    proxy_temp_path {SCRATCH}/nginx;
    scgi_temp_path {SCRATCH}/nginx;
    uwsgi_temp_path {SCRATCH}/nginx;
    default_type application/octet-stream;
    server {{
        listen {LOOPBACK}:{HTTP_PORT} backlog=16384;
        listen {LOOPBACK}:{TLS_PORT} backlog=16384 ssl;
        ssl_protocols TLSv1.3;
        ssl_certificate {CERTIFICATE};
        ssl_certificate_key {KEY};
        root {FILES};
        location = /count {{ stub_status; }}
        location = /upload {{ dav_methods PUT; }}
        # A filtered file has no known length, and leaves one buffer to a chunk.
        location /chunked/ {{
            alias {FILES}/;
            ssi on;
            ssi_types *;
            output_buffers 1 8k;
        }}
    }}
}}
"""


@cache
def body(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def file(size: int) -> str:
    """The path at which nginx serves body(size)."""
    stored = FILES / str(size)
    if not stored.exists():
        stored.write_bytes(body(size))
    return f"/{size}"


def requests_served() -> int:
    """How many requests have reached nginx, those for this count included."""
    with socket.create_connection((LOOPBACK, HTTP_PORT)) as nginx:
        nginx.sendall(b"GET /count HTTP/1.0\r\n\r\n")
        return int(nginx.makefile("rb").readlines()[-2].split()[2])


def make_certificate(certificate: Path, key: Path, name: str, *options: str | Path) -> None:
    subprocess.run(["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-subj", f"/CN={name}", "-out", certificate,
                    "-keyout", key, *options], check=True, capture_output=True)


def start() -> None:
    """Starts nginx and the name server, which last as long as the sandbox."""
    make_certificate(CA_CERTIFICATE, CA_KEY, "Benchmark CA")
    make_certificate(CERTIFICATE, KEY, NAME, "-CA", CA_CERTIFICATE, "-CAkey", CA_KEY,
                     "-addext", f"subjectAltName=DNS:{NAME},IP:{LOOPBACK}",
                     "-addext", "basicConstraints=CA:FALSE")
    FILES.mkdir()
    configuration = SCRATCH / "nginx.conf"
    configuration.write_text(_NGINX_CONFIGURATION)
    nginx = Process(["nginx", "-e", "stderr", "-c", configuration])
    dnsmasq = Process(["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                       "--no-resolv", "--no-hosts", "--local=/#/", "--local-ttl=3600",
                       f"--address=/{DOMAIN}/{LOOPBACK}", "--log-facility=-"])
    nginx.wait_for_port(HTTP_PORT)
    dnsmasq.wait_for_port(53)


class SlowOrigin(socketserver.ThreadingTCPServer):
    """Answers with body(KIB) after a delay, and only while `open` is set; records its peak.

    Threads, because an event loop's timers are a millisecond coarse: 2% of a 50 ms answer.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int, delay: float) -> None:
        super().__init__((LOOPBACK, port), _SlowHandler)
        self.open = threading.Event()
        self.open.set()
        self.peak = 0
        self._delay = delay
        self._running = 0
        self.connections: set[socket.socket] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        # Else a proxy's pool would carry the next round's requests to this one's threads.
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        super().server_close()

    def work(self) -> None:
        with self._lock:
            self._running += 1
            self.peak = max(self.peak, self._running)
        self.open.wait()
        time.sleep(self._delay)
        with self._lock:
            self._running -= 1


class _SlowHandler(socketserver.StreamRequestHandler):
    server: SlowOrigin
    RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (KIB, body(KIB))

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            for line in self.rfile:
                if line == b"\r\n":
                    self.server.work()
                    self.wfile.write(self.RESPONSE)
        except ConnectionError:
            return  # how a proxy may drop an idle connection
