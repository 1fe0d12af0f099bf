"""The other proxies, each set up to be at its best: no cache, no log, one thread."""

import resource
from pathlib import Path
from typing import ClassVar

from . import origins
from .process import Command
from .proxy import Proxy, output_of
from .sandbox import LOOPBACK

MOST_CLIENTS = 9500


class Peer(Proxy):
    TITLE: ClassVar[str]
    PACKAGE: ClassVar[str]

    def version(self) -> str:
        return output_of(["dpkg-query", "-Wf", "${source:Upstream-Version}", self.PACKAGE])

    def trusted_ca(self) -> Path:
        return self.directory / "ca.pem" if self.settings.inspect else super().trusted_ca()

    def make_ca(self) -> str:
        """A key and certificate that are not the origin's CA, so a bare tunnel cannot pass."""
        key = self.directory / "ca.key"
        origins.make_certificate(self.trusted_ca(), key, f"{self.TITLE} CA")
        return key.read_text() + self.trusted_ca().read_text()


class Privoxy(Peer):
    TITLE = "Privoxy"
    PACKAGE = "privoxy"

    def configure(self) -> Command:
        actions = self.write("rules.action", "{+block{rule}}",
                             *(f".{host}" for host in self.settings.ruled_hosts()))
        return ["privoxy", "--no-daemon", self.write(
            "privoxy.conf",
            f"listen-address {self.address}",
            "listen-backlog 4096",
            "confdir /etc/privoxy",
            f"logdir {self.directory}",
            f"actionsfile {actions}" if self.settings.rules else "",
            f"max-client-connections {MOST_CLIENTS}",
            "keep-alive-timeout 300",
            "default-server-timeout 60",
            "tolerate-pipelining 1",
            "receive-buffer-size 65536")]


class TrafficServer(Peer):
    TITLE = "Traffic Server"
    PACKAGE = "trafficserver"

    def configure(self) -> Command:
        self.write("remap.config", *(f"map http://{host}/ http://{host}/"
                                     for host in self.settings.ruled_hosts()))
        self.write("ip_allow.yaml",
                   f"ip_allow: [{{apply: in, ip_addrs: {LOOPBACK}, action: allow}}]")
        for name in ("records", "storage", "plugin", "ssl_multicert"):
            self.write(f"{name}.config")
        return ["traffic_server"]

    def environment(self) -> dict[str, str]:
        records = {
            "config_dir": self.directory,
            "local_state_dir": self.directory,
            "log.logfile_dir": self.directory,
            "body_factory.template_sets_dir": "/etc/trafficserver/body_factory",
            "admin.user_id": "#-1",
            "crash_log_helper": "",
            "exec_thread.autoconfig": 0,
            "exec_thread.limit": len(self.settings.cpus),
            "accept_threads": 0,
            "log.logging_enabled": 0,
            "url_remap.remap_required": 0,
            "reverse_proxy.enabled": 0,
            "http.server_ports": f"{self.port}:ip-in={LOOPBACK}",
            "http.connect_ports": "1-65535",
            "http.cache.http": 0,
            "http.default_buffer_size": 10,  # 128 KiB
            "http.default_buffer_water_mark": 128 * origins.KIB,
            "http.insert_client_ip": 0,
            "http.insert_squid_x_forwarded_for": 0,
            "dns.nameservers": LOOPBACK,
            "dns.resolv_conf": "NULL",
            "ssl.client.scheme_proto_mismatch_policy": 0,  # allows https:// targets
            "ssl.client.verify.server.policy": "ENFORCED",
            "ssl.client.CA.cert.path": origins.CA_CERTIFICATE.parent,
            "ssl.client.CA.cert.filename": origins.CA_CERTIFICATE.name,
        }
        return {"PROXY_CONFIG_" + name.upper().replace(".", "_"): str(value)
                for name, value in records.items()}

    def wait_until_ready(self) -> None:
        super().wait_until_ready()
        self.pin(self.settings.cpus)  # it chooses its own affinity as it starts


class HAProxy(Peer):
    """A reverse proxy for the one origin, and the only peer that can queue."""

    TITLE = "HAProxy"
    PACKAGE = "haproxy"

    def configure(self) -> Command:
        settings = self.settings
        server = f"server origin {LOOPBACK}:{settings.origin_port}"
        if settings.limit:
            server += f" maxconn {settings.limit}"
        if settings.origin_port == origins.TLS_PORT:
            server += f" ssl ca-file {origins.CA_CERTIFICATE} verifyhost {origins.NAME}"
        rules = self.write("rules", *settings.ruled_hosts())
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return ["haproxy", "-db", "-f", self.write(
            "haproxy.cfg",
            "global",
            f"nbthread {len(settings.cpus)}",
            f"maxconn {min(MOST_CLIENTS, descriptors // 2 - 200)}",
            "maxpipes 64",
            f"tune.pipesize {origins.MIB}",
            # Or it stops reusing connections to the server once many clients are connected.
            "tune.pool-low-fd-ratio 100",
            "tune.pool-high-fd-ratio 100",
            "listen proxy",
            "mode http",
            f"bind {self.address}",
            "timeout connect 30s",
            "timeout client 300s",
            "timeout server 300s",
            "http-reuse always",
            "option splice-request",
            "option splice-response",
            f"http-request deny if {{ hdr(host) -f {rules} }}" if settings.rules else "",
            server)]


class Tinyproxy(Peer):
    TITLE = "Tinyproxy"
    PACKAGE = "tinyproxy-bin"
    CLOSES_UNANNOUNCED = True

    def configure(self) -> Command:
        rules = self.write("rules", *self.settings.ruled_hosts())
        return ["tinyproxy", "-d", "-c", self.write(
            "tinyproxy.conf",
            f"Listen {LOOPBACK}",
            f"Port {self.port}",
            f"MaxClients {MOST_CLIENTS}",
            "Timeout 300",
            "LogLevel Critical",
            f'Filter "{rules}"\nFilterType fnmatch' if self.settings.rules else "")]


class Squid(Peer):
    TITLE = "Squid"
    PACKAGE = "squid-openssl"

    def configure(self) -> Command:
        rules = self.write("rules", *(f".{host}" for host in self.settings.ruled_hosts()))
        return ["squid", "-N", "-n", f"bench{self.port}", "-f", self.write(
            "squid.conf",
            *(self._bumping_port() if self.settings.inspect else [f"http_port {self.address}"]),
            f'acl ruled dstdomain -n "{rules}"\nhttp_access deny ruled'
            if self.settings.rules else "",
            "http_access allow all",
            "cache deny all",
            "cache_mem 0",
            "access_log none",
            "cache_log /dev/stderr",
            "pid_filename none",
            "pinger_enable off",
            "client_db off",
            "visible_hostname localhost",
            "read_ahead_gap 64 KB",
            "ipcache_size 16384",
            f"dns_nameservers {LOOPBACK}",
            f"tls_outgoing_options cafile={origins.CA_CERTIFICATE} default-ca=off")]

    def _bumping_port(self) -> list[str]:
        # Bumping at the first step reaches the client without a new connection to the origin.
        signer = self.write("signer.pem", self.make_ca())
        return [f"http_port {self.address} ssl-bump generate-host-certificates=on"
                f" tls-cert={signer}",
                "sslcrtd_program /usr/lib/squid/security_file_certgen",
                "sslcrtd_children 1",
                "ssl_bump bump all"]


class Mitmproxy(Peer):
    TITLE = "mitmproxy"
    PACKAGE = "mitmproxy"

    def configure(self) -> Command:
        self.write("mitmproxy-ca.pem", self.make_ca())
        return ["mitmdump", "--quiet", "--listen-host", LOOPBACK, "--listen-port", str(self.port),
                "--set", f"confdir={self.directory}",
                "--set", f"ssl_verify_upstream_trusted_ca={origins.CA_CERTIFICATE}"]


PEERS: dict[str, type[Peer]] = {
    "privoxy": Privoxy,
    "trafficserver": TrafficServer,
    "haproxy": HAProxy,
    "tinyproxy": Tinyproxy,
    "squid": Squid,
    "mitmproxy": Mitmproxy,
}
FORWARD = ("privoxy", "trafficserver", "tinyproxy", "squid")
ALL = (*FORWARD, "haproxy")
