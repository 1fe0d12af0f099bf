"""What some releases of libcurl get wrong, and which ones are refused."""

import os
import subprocess

import pytest

from harness import ROOT, SANITIZER, request, response

IMPOSTOR = """
#include <curl/curl.h>
curl_version_info_data *curl_version_info(CURLversion age)
{
    static curl_version_info_data data = {.version = "%s", .version_num = %d, .ssl_version = "%s"};
    return &data;
}
"""
UNFIT = pytest.mark.parametrize("version, number, tls, reason", [
    ("7.81.0", 0x075100, "OpenSSL/3.0.2", "7.88.1 or later"),
    ("8.5.0", 0x080500, "GnuTLS/3.8.3", "built on GnuTLS/3.8.3"),
    ("8.5.0", 0x080500, "OpenSSL/1.1.1w", "the same OpenSSL"),
], ids=["old", "GnuTLS", "another OpenSSL"])


def impostor(directory, *claims):
    """A library that makes libcurl describe itself so."""
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", directory / "impostor.so"],
                   input=IMPOSTOR % claims, text=True, check=True)
    return directory / "impostor.so"


@UNFIT
@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer must be loaded first")
def test_an_unfit_libcurl_is_refused_at_start(cli, environment, tmp_path, version, number, tls,
                                              reason):
    environment["LD_PRELOAD"] = impostor(tmp_path, version, number, tls)
    result = cli("serve", "--listen", "127.0.0.1:0")
    assert result.returncode != 0 and reason in result.stderr


def test_an_unfit_libcurl_is_refused_by_configure(tmp_path):
    library = impostor(tmp_path, "8.5.0", 0x080500, "GnuTLS/3.8.3")
    result = subprocess.run([ROOT / "configure", "CFLAGS=-O0"], cwd=tmp_path, text=True,
                            capture_output=True, env=os.environ | {"LD_PRELOAD": str(library)})
    assert result.returncode != 0 and "built on GnuTLS/3.8.3" in result.stderr


@pytest.mark.parametrize("method", ["GET", "CONNECT"])
def test_a_name_that_has_come_back_works_at_once(headgate, http_origin, network, method):
    proxy, origin = headgate(workers=1), http_origin(name="back.test")
    target = origin.url() if method == "GET" else origin.authority

    def ask():
        wire = proxy.connect().send(request(method, target, {"Host": origin.authority}))
        return wire.read_response(method)

    network.set_name("back.test")
    ask().assert_error(502, "dns_error")
    network.set_name("back.test", "127.0.0.1")
    assert ask().status == 200


@pytest.mark.routes("https", "inspected")
def test_no_roots_are_read_for_a_further_connection(route):
    origin = route.http_origin(lambda _: response(200, {"Connection": "close"}))
    client = route.connect(origin)

    def bytes_read():
        assert client.fetch().status == 200
        with open(f"/proc/{route.proxy.pid}/io") as counts:
            return int(counts.readline().split()[1])

    before = bytes_read()
    assert bytes_read() - before < 20_000 and origin.connections == 2


@pytest.mark.routes("https", "inspected")
def test_a_body_may_end_without_close_notify(link):
    link.forward()
    link.upstream.send(response(body=None) + b"content").half_close()
    assert link.client.read_response().body == b"content"


@pytest.mark.routes("https", "inspected")
@pytest.mark.parametrize("fields", [{"Content-Length": 99}, {"Transfer-Encoding": "chunked"}],
                         ids=["sized", "chunks"])
def test_a_framed_body_that_ends_so_is_still_cut_short(link, fields):
    link.forward()
    link.upstream.send(response(200, fields, None) + b"1\r\na\r\n").half_close()
    with pytest.raises(ConnectionError):
        link.client.read_response()


def test_a_first_field_that_continues_nothing_touches_no_earlier_response(route):
    stray = response(200, [" X-A: " + "a" * 200], "content")
    origin = route.http_origin(lambda seen: stray if seen.target == "/stray" else response())
    client = route.connect(origin)
    for _ in range(30):
        assert client.fetch().status == 200
        client.fetch("GET", "/stray").assert_error(502)
