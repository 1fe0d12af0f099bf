"""Makes an origin of the tests an HTTP/2 one, by putting nginx in front of it."""

import socket
import subprocess

from ..waiting import wait_until
from ..wire import free_port

CONFIGURATION = """
daemon off;
master_process off;
user root root;  # in a user namespace there is no other
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate {credentials};
        ssl_certificate_key {credentials};
        location / {{ proxy_pass {behind}; proxy_buffering off; }}
    }}
}}
"""


class Http2Front:
    def __init__(self, origin, name, ca, home):
        self._port = free_port()
        self.base = f"https://{name}:{self._port}"
        (home / "nginx.conf").write_text(CONFIGURATION.format(
            port=self._port, credentials=ca.issue(name), behind=origin.url("")))
        self._process = subprocess.Popen(["nginx", "-p", home, "-c", "nginx.conf", "-e", "errors"])
        wait_until(self._is_listening, "nginx to listen")

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def close(self):
        self._process.terminate()
        self._process.wait()
