"""Furnishes the namespaces that bench/run makes."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

SCRATCH = Path("/run/bench")
LOOPBACK = "127.0.0.1"
PROXY_CPU = max(os.sched_getaffinity(0))
LOAD_CPU = min(os.sched_getaffinity(0))

_NETWORK_SETTINGS = {
    "core/somaxconn": "16384",
    "ipv4/tcp_max_syn_backlog": "16384",
    "ipv4/ip_local_port_range": "20000 65000",
    "ipv4/ip_unprivileged_port_start": "0",
    # Sockets left in TIME_WAIT by one proxy would make connect() dearer for the next.
    "ipv4/tcp_max_tw_buckets": "0",
    # The one algorithm that every kernel has. Pacing, as by BBR, is dear on loopback, and
    # headgate would be the only proxy to turn it off.
    "ipv4/tcp_congestion_control": "reno",
}
_RESOLVER_FILES = {
    "resolv.conf": f"nameserver {LOOPBACK}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}

_ports = count(10000)


def new_port() -> int:
    """A port that nothing in the sandbox has used."""
    return next(_ports)


def new_directory(name: str) -> Path:
    """An empty directory in memory, gone when the run ends."""
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=SCRATCH))


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def prepare() -> None:
    if os.getpid() != 1:
        sys.exit("bench: start the benchmarks with bench/run")
    # The first process of a namespace ignores the signals that it does not handle.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["PATH"] += ":/usr/sbin:/sbin"

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for name, value in _NETWORK_SETTINGS.items():
        Path("/proc/sys/net", name).write_text(value)

    # A private /run also hides the sockets of nscd and systemd-resolved, through which a look-up
    # would leave the namespace. If resolv.conf is a link into it, resolvers ask loopback anyway.
    for directory in ("/run", "/dev/shm"):
        _mount("-t", "tmpfs", "tmpfs", directory)
    SCRATCH.mkdir()
    for name, text in _RESOLVER_FILES.items():
        (SCRATCH / name).write_text(text)
        if Path("/etc", name).exists():
            _mount("--bind", SCRATCH / name, Path("/etc", name))

    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_descriptors, 65536),) * 2)
    os.sched_setaffinity(0, {LOAD_CPU})
