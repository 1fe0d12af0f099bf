"""A private network for the whole suite, in which names work and nothing can leave."""

import contextlib
import ctypes
import ipaddress
import os
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
RECORD_TYPES = {4: 1, 6: 28}  # A and AAAA, by IP version
NO_SUCH_NAME = 3
SYSTEM_FILES = {
    "/etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "/etc/resolv.conf": "nameserver 127.0.0.1\nsearch .\noptions timeout:30 attempts:1\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def run(*command):
    subprocess.run(command, check=True)


def unshare(flags):
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def become_root():
    """Inside a user namespace, which grants nothing outside it."""
    user, group = os.geteuid(), os.getegid()
    unshare(CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def isolate():
    """Moves this process and its children in. Returns None, or why the system refuses."""
    try:
        if os.geteuid() != 0:
            become_root()
        unshare(CLONE_NEWNET | CLONE_NEWNS)
    except OSError as error:
        return error.strerror
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    return None


@contextlib.contextmanager
def private_system_files():
    with tempfile.TemporaryDirectory() as directory:
        for target, text in SYSTEM_FILES.items():
            source = Path(directory, Path(target).name)
            source.write_text(text)
            run("mount", "--bind", source, target)
        if Path("/run/nscd").is_dir():  # it would look names up outside
            run("mount", "-t", "tmpfs", "none", "/run/nscd")
        run("mount", "-t", "tmpfs", "none", "/var/tmp")  # where `headgate env` leaves its files
        yield


class Network:
    """
    The private network's name server and addresses. Every name under .test is 127.0.0.1 unless
    set otherwise, and no other name exists. `queries` lists the names that were asked for.
    """

    def __init__(self):
        self.queries = []
        self._records = {}
        self._stalled = {}
        self._addresses = []
        self._lock = threading.Lock()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def set_name(self, name, *addresses):
        """With no addresses, the name does not exist."""
        self._records[name] = addresses

    def stall(self, name):
        """Look-ups of the name get no answer until resume()."""
        self._stalled[name] = []

    def resume(self, name):
        with self._lock:
            for query in self._stalled.pop(name):
                self._answer(name, *query)

    def add_address(self, address):
        """Gives this machine a further address, such as 192.0.2.1, and returns it."""
        run("ip", "address", "add", address, "dev", "lo", *(["nodad"] if ":" in address else []))
        self._addresses.append(address)
        return address

    def reset(self):
        for name in list(self._stalled):
            self.resume(name)
        while self._addresses:
            run("ip", "address", "del", str(ipaddress.ip_interface(self._addresses.pop())),
                "dev", "lo")
        self._records.clear()
        self.queries.clear()

    def _serve(self):
        while True:
            packet, peer = self._socket.recvfrom(4096)
            labels, at = [], 12
            while length := packet[at]:
                labels.append(packet[at + 1:at + 1 + length].decode("latin-1").lower())
                at += 1 + length
            name, query = ".".join(labels), (packet[:at + 5], peer)
            with self._lock:
                self.queries.append(name)
                if name in self._stalled:
                    self._stalled[name].append(query)
                else:
                    self._answer(name, *query)

    def _answer(self, name, question, peer):
        known = self._records.get(name, ["127.0.0.1"] if name.endswith(".test") else [])
        wanted = int.from_bytes(question[-4:-2], "big")
        records = [struct.pack("!HHHIH", 0xC00C, wanted, 1, 0, len(address.packed)) + address.packed
                   for address in map(ipaddress.ip_address, known)
                   if RECORD_TYPES[address.version] == wanted]
        flags = 0x8580 | (0 if known else NO_SUCH_NAME)
        head = question[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        self._socket.sendto(head + question[12:] + b"".join(records), peer)
