"""A CONNECT's head, wherever it comes on its connection and however it is cut."""

import pytest

from harness import request


@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1"])
@pytest.mark.parametrize("earlier", [None, "GET", "POST"])
@pytest.mark.parametrize("cut", [None, 12], ids=["whole", "in two"])
def test_bytes_right_behind_it_reach_the_origin(headgate, raw_origin, http_origin, version, earlier,
                                                cut):
    client, origin, other = headgate().connect(), raw_origin(), http_origin()
    if earlier:
        client.send(request(earlier, other.url(), {"Host": other.authority}, b"")).read_response()
    data = request("CONNECT", origin.authority, {"Host": origin.authority}, version=version)
    if cut:
        assert client.send(data[:cut]).is_silent(0.05)
    client.send(data[cut:] + b"early")
    assert client.read_head().status == 200
    assert origin.accept().read(5) == b"early"


@pytest.mark.parametrize("head, status", [
    ("CONNECT a:1\r\n\r\n", 400),
    ("CONNECT a:1 HTTP/2.0\r\nHost: a\r\n\r\n", 400),
    ("CONNECT  HTTP/1.1\r\nHost: a\r\n\r\n", 400),
    ("CONNECT a:1 HTTP/1.1\r\nHost: a\r\n folded: b\r\n\r\n", 400),
    ("CONNECT a:1 HTTP/1.1\r\nHost: a\r\nno colon\r\n\r\n", 400),
    ("CONNECT a:1 HTTP/1.1\r\nHost: a\0b\r\n\r\n", 400),
    ("CONNECT a:1 HTTP/1.1\r\nHost: a\r\n" + "A: b\r\n" * 400 + "\r\n", 431),
    ("CONNECT a:1 HTTP/1.1\r\nHost: " + "a" * 40_000, 431),
], ids=["no version", "version 2", "no target", "folded", "no colon", "NUL", "many", "endless"])
def test_a_bad_one_is_refused_with_the_cause(headgate, head, status):
    client = headgate().connect().send(head)
    client.read_response().assert_error(status)
    assert client.read_to_end() == b""
