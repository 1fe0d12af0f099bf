"""What `make install` lays out, and what the Debian package is built from."""

import re
import subprocess

import pytest

from harness import BINARY, ROOT, SANITIZER

DIRECTORIES = ["prefix=/usr", "sysconfdir=/etc"]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def make(target, root):
    """`--old-file` keeps make from rebuilding the program under the other tests."""
    run("make", "-C", BINARY.parent, "--old-file=Makefile", "--old-file=headgate", target,
        f"DESTDIR={root}", *DIRECTORIES)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture
def root(tmp_path):
    if not (BINARY.parent / "Makefile").exists():
        pytest.skip("the program under test is not in its build directory")
    make("install-binPROGRAMS", tmp_path)
    make("install-data", tmp_path)
    return tmp_path


@pytest.mark.skipif(SANITIZER is not None, reason="a sanitizer brings its own allocator")
def test_mimalloc_is_loaded_ahead_of_the_c_library():
    loaded = run("ldd", BINARY).stdout
    assert loaded.index("libmimalloc.so") < loaded.index("libc.so")


def test_install_and_uninstall(root):
    assert files(root) >= {
        "etc/headgate/headgate.conf",
        "usr/bin/headgate",
        "usr/lib/systemd/system/headgate.service", "usr/lib/systemd/system/headgate.socket",
        "usr/lib/systemd/user/headgate.service", "usr/lib/systemd/user/headgate.socket",
        "usr/lib/sysusers.d/headgate.conf",
        "usr/share/bash-completion/completions/headgate",
        "usr/share/man/man1/headgate.1", "usr/share/man/man5/headgate.conf.5",
        *(f"usr/share/doc/headgate/contrib/{path.name}" for path in (ROOT / "contrib").iterdir()),
    }
    make("uninstall", root)
    assert files(root) == set()


def test_an_edited_configuration_is_kept(root):
    path = root / "etc/headgate/headgate.conf"
    path.write_text("max_requests = 3;\n")
    make("install-data", root)
    make("uninstall", root)
    assert path.read_text() == "max_requests = 3;\n"


@pytest.mark.parametrize("scope", ["system", "user"])
def test_systemd_accepts_the_units(root, environment, scope):
    units = sorted((root / "usr/lib/systemd" / scope).iterdir())
    for unit in units:
        assert "@bindir@" not in unit.read_text() and "@sysconfdir@" not in unit.read_text()
        unit.write_text(re.sub(r"(?m)^(Exec\w+=)\S+", rf"\g<1>{BINARY}", unit.read_text()))
    result = run("systemd-analyze", f"--{scope}", "verify", "--recursive-errors=no", "--man=no",
                 *units, env=environment)
    assert "headgate" not in result.stdout + result.stderr


def test_the_exposure_is_at_most_1_5(root):
    unit = root / "usr/lib/systemd/system/headgate.service"
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"exposure level for headgate.service: ([\d.]+)", report)[1]) <= 1.5


def test_the_package_has_this_version_and_these_libraries(cli):
    version = re.match(r"headgate \((.*?)\)", (ROOT / "debian/changelog").read_text())[1]
    assert cli("--version").stdout == f"headgate {version}\n"

    def libraries(path):
        return set(re.findall(r"^ ?(\S+-dev),?$", (ROOT / path).read_text(), re.MULTILINE))

    assert libraries("debian/control") == libraries("scripts/packages-build.txt") - {"libc6-dev"}
