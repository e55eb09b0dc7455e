"""Measures Usher against its targets and its peers, on loopback."""

import argparse
import importlib
import os
import resource
import signal
import sys
import time
from pathlib import Path

from processes import Failure, Sandbox
from run import Run
from workload import Workload

PARTS = [
    "direct",
    "api",
    "scaling",
    "overload",
    "isolation",
    "memory",
    "mutation",
    "images",
    "capacity",
    "lookups",
    "gatekeeper",
    "kyverno",
    "scan",
    "check",
]
# It takes half an hour, and runs only when it is named.
SOAK = "soak"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--usher", type=Path, required=True, help="the binary")
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="BINARY",
        help="another build of Usher, to measure beside it (direct)",
    )
    parser.add_argument(
        "--workload",
        type=Path,
        default=Path(__file__).parent / "workload",
        metavar="DIR",
        help="another workload; see workload/README.md",
    )
    parser.add_argument(
        "--quick", action="store_true", help="check verdicts only, with tiny loads"
    )
    parser.add_argument(
        "--svg", type=Path, metavar="FILE", help="draw latency against load (direct)"
    )
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"{', '.join(PARTS)}; default: all; or {SOAK}",
    )
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in [*PARTS, SOAK]]:
        parser.error(f"no such part: {', '.join(unknown)}")
    if args.svg and args.parts and "direct" not in args.parts:
        parser.error("--svg needs the part direct")
    for binary in filter(None, [args.usher, args.baseline]):
        if not os.access(binary, os.X_OK):
            parser.error(f"{binary} is not a program")
    return args


def main() -> int:
    args = arguments()
    # Unwinding is what stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))
    try:
        workload = Workload.read(args.workload)
    except (Failure, OSError, ValueError) as error:
        print(f"cannot read the workload: {error}", file=sys.stderr)
        return 2
    print(
        f"# Benchmark\n\n{len(workload.names)} policies, a review of "
        f"{len(workload.body):,} bytes, {len(os.sched_getaffinity(0))} CPUs "
        "shared by the servers and their callers."
    )
    if args.quick:
        print("A quick run checks verdicts. Its figures mean nothing.")
    usher = args.usher.resolve()
    baseline = args.baseline.resolve() if args.baseline else None
    failed = []
    for part in args.parts or PARTS:
        print(f"\n## {part}", flush=True)
        start = time.monotonic()
        try:
            with Sandbox() as box:
                run = Run(box, usher, baseline, workload, args.quick, args.svg)
                importlib.import_module(f"parts.{part}").measure(run)
        except (Failure, OSError) as error:
            failed.append(part)
            print(f"\nFAILED: {error}", flush=True)
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
