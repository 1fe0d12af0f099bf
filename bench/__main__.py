"""The command line of bench/run."""

import argparse
import sys
import time
from pathlib import Path

from . import markdown, origins, sandbox
from .lab import CURRENT, HEADGATE, TITLES, Lab
from .publish import conditions, publish
from .results import Result
from .row import FAILURES, Row
from .rows import ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description="Measure headgate beside other proxies.",
        epilog=f"Rows: {', '.join(ROWS)}. Proxies: {', '.join(TITLES)}.")
    option = parser.add_argument
    option("rows", nargs="*", metavar="ROW", help="what to measure (default: everything)")
    option("-b", "--headgate", type=Path, default=Path("headgate"), metavar="PROGRAM",
           help="the build to measure (default: ./headgate)")
    option("--current", type=Path, metavar="PROGRAM",
           help="a second build, on current libcurl and libmicrohttpd")
    option("-p", "--proxies", type=lambda text: text.split(","), default=list(TITLES),
           metavar="A,B", help="measure only these")
    option("-r", "--rounds", type=int, default=3, help="default: %(default)s")
    option("-s", "--seconds", type=float, default=0.6,
           help="of steady load in each round (default: %(default)s)")
    option("--attach", metavar="COMMAND",
           help="run this during each steady load and end it with SIGINT; {pid} is the proxy")
    option("--save", type=Path, metavar="DIRECTORY", help="keep each row's result there")
    option("--publish", type=Path, metavar="DIRECTORY",
           help="measure nothing; write the results saved there into docs/benchmarks.md")
    arguments = parser.parse_intermixed_args()
    if arguments.publish:
        return arguments

    for kind, given, known in (("row", arguments.rows, list(ROWS)),
                               ("proxy", arguments.proxies, list(TITLES))):
        for name in set(given).difference(known):
            parser.error(f"no {kind} is called {name}; choose from {', '.join(known)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    for name in (HEADGATE, CURRENT):
        program = getattr(arguments, name)
        if name in arguments.proxies and program and not program.is_file():
            parser.error(f"{program} does not exist; name the program with --{name}")
    return arguments


def run_row(row: Row, lab: Lab) -> Result | None:
    began = time.monotonic()
    try:
        result = row.run(lab)
    except FAILURES as failure:
        print(f"bench: {row.name}: {failure}", file=sys.stderr)
        return None
    print(markdown.paragraphs(
        f"# {row.name} ({time.monotonic() - began:.0f} s)",
        markdown.costs(result.measured) if result.measured else "",
        markdown.failures(result.measured),
        *map(markdown.section, result.tables)), end="\n\n", flush=True)
    return result


def main() -> int:
    arguments = parse_arguments()
    if arguments.publish:
        return publish(arguments.publish)
    builds = {name: getattr(arguments, name).resolve()
              for name in (HEADGATE, CURRENT) if getattr(arguments, name)}
    lab = Lab(builds, frozenset(arguments.proxies), arguments.rounds, arguments.seconds,
              arguments.attach)
    sandbox.prepare()
    origins.start()

    failed = False
    for name in arguments.rows or ROWS:
        result = run_row(ROWS[name], lab)
        failed |= not result or any(builds.keys() & each.failures for each in result.measured)
        if result and arguments.save:
            result.conditions = conditions(lab)
            result.save(arguments.save / f"{name}.json")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
