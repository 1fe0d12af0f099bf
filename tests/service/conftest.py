"""Fixtures that play the parts of systemd."""

import socket

import pytest

from stand_ins import Manager, inheriting


@pytest.fixture
def manager(closing, new_home):
    return closing(Manager(new_home() / "notify"))


@pytest.fixture
def held_socket(closing):
    """held_socket() is a listener that outlives daemons, as a socket unit's does."""
    return lambda address="127.0.0.1": closing(socket.create_server((address, 0), backlog=4096))


@pytest.fixture
def activated(headgate):
    """activated(held, ..., **settings) starts a daemon that inherits those sockets."""
    return lambda *held, **options: headgate(**{"listen": False} | inheriting(*held) | options)
