"""A proxy under measurement, and headgate as one."""

import json
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import origins
from .process import Command, Process, expect
from .sandbox import LOOPBACK, PROXY_CPU, new_directory, new_port


@dataclass(frozen=True)
class Settings:
    """What a row needs of a proxy, which each says in its own language."""

    limit: int | None = None  # requests at once to one host; None: too high to matter
    origin_port: int = origins.HTTP_PORT  # for HAProxy, which must be told its server
    rules: int = 0  # rules for as many other hosts
    inspect: bool = False
    cpus: tuple[int, ...] = (PROXY_CPU,)  # it gets a thread for each
    extra: str = ""  # more lines for headgate's configuration

    def ruled_hosts(self) -> list[str]:
        return [f"rule{number}.{origins.DOMAIN}" for number in range(self.rules)]


class Proxy(Process, ABC):
    """Starts when made, and serves once wait_until_ready() has returned."""

    CLOSES_UNANNOUNCED = False  # after every response

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.port = new_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.url = f"http://{self.address}"
        self.directory = new_directory("proxy")
        super().__init__(self.configure(), settings.cpus, self.environment())

    @abstractmethod
    def configure(self) -> Command:
        """Writes the proxy's files and returns the command that starts it."""

    @abstractmethod
    def version(self) -> str:
        ...

    def environment(self) -> dict[str, str]:
        return {}

    def trusted_ca(self) -> Path:
        """What a client must trust to reach nginx's TLS port through this proxy."""
        return origins.CA_CERTIFICATE

    def wait_until_ready(self) -> None:
        self.wait_for_port(self.port)

    def write(self, name: str, *lines: str) -> Path:
        path = self.directory / name
        path.write_text("\n".join(lines) + "\n")
        return path


def output_of(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    expect(done.returncode == 0, f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _library_version(ldd_output: str, library: str, function: str) -> str:
    """Asks the library in a process of its own, as two builds of it may not share one."""
    ask = ("import ctypes, sys; function = ctypes.CDLL(sys.argv[1])[sys.argv[2]];"
           "function.restype = ctypes.c_char_p; print(function().decode())")
    path, = re.findall(rf"{library}\.so\S* => (.*) \(", ldd_output)
    return output_of([sys.executable, "-c", ask, path, function]).strip()


class Headgate(Proxy):
    NO_LIMIT = 256

    def __init__(self, binary: Path, settings: Settings) -> None:
        self.binary = binary
        super().__init__(settings)

    def configure(self) -> Command:
        settings = self.settings
        rules = [f'{{ match = ".{host}"; max_requests = 2; }}' for host in settings.ruled_hosts()]
        if settings.inspect:
            rules.append(f'{{ match = "{origins.NAME}"; inspect = true; }}')
        self.configuration = self.write(
            "headgate.conf",
            f'listen = "{self.address}";',
            f'control_socket = "{self.directory}/control";',
            f"workers = {len(settings.cpus)};",
            f"max_requests = {self.NO_LIMIT};",
            f"max_requests_per_host = {settings.limit or self.NO_LIMIT};",
            f'upstream = {{ ca_file = "{origins.CA_CERTIFICATE}"; }};',
            f'inspect = {{ ca_dir = "{self.directory}/ca"; }};' if settings.inspect else "",
            f"hosts = ({', '.join(rules)});" if rules else "",
            settings.extra)
        return [self.binary, "serve", "-c", self.configuration]

    def command(self, *arguments: str) -> str:
        """Runs one of headgate's commands against this daemon."""
        return output_of([self.binary, *arguments, "-c", self.configuration])

    def status(self) -> Any:
        return json.loads(self.command("status", "--json"))

    def version(self) -> str:
        linked = output_of(["ldd", self.binary])
        curl = _library_version(linked, "libcurl", "curl_version").split()[0].partition("/")[2]
        microhttpd = _library_version(linked, "libmicrohttpd", "MHD_get_version")
        own = output_of([self.binary, "--version"]).split()[1]
        return f"{own} on libcurl {curl} and libmicrohttpd {microhttpd}"

    def trusted_ca(self) -> Path:
        if self.settings.inspect:
            return self.write("trusted.pem", self.command("ca"))
        return super().trusted_ca()
