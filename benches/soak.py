#!/usr/bin/env python3
"""Load one server with reads and writes of each kind of layer for a long time, check every answer
and that nothing leaks, and print one table. The exit status is 1 if any check fails."""

import argparse
import random
import re
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from servers import CORES, Server, start
from soak_clients import Reader, Writer
from soak_layers import MAX_IN_MEMORY_FILE, SHEETS_ACROSS
from soak_slots import ADMIN_TOKEN, PATIENCE, TABLE, Site, slots_in_place, stored_slots

# Small, so that the caches are full and evicting for most of the run.
CACHES_MIB = {"tile_cache": 16, "block_cache": 8, "geometry_cache": 8}
BUDGETS_MIB = CACHES_MIB | {"max_vector_memory": 64, "max_overlay_memory": 128}
BEYOND_BUDGETS_MIB = 256
# What docs/benchmarks.md states.
CUDA_MIB = 913
# How much more memory counts as flat. In under a minute the allocator has not yet settled.
DRIFT_MIB, EARLY_DRIFT_MIB = 24, 96
SETTLED_SECONDS = 60
SAMPLES = 120
CLEANUP_SECONDS = 120
# The name of a file that is derived from one in place, and not from an upload.
DERIVED_IN_PLACE = re.compile(r"[0-9a-f]{32}\.")
# A thumbnail of each sheet, and on a GPU a record of its verified blocks. The rest is for the
# mosaic's overviews and the other files. None may stay from earlier versions.
MAX_DERIVED_IN_PLACE = 2 * SHEETS_ACROSS**2 + 32

Row = tuple[str, str, str, bool | None]


@dataclass
class Sample:
    """What the server holds at one moment."""

    uncached_mib: float
    descriptors: int
    threads: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, default=Path("target/release/tilery"))
    add("--backend", choices=["cpu", "gpu", "auto"], default="cpu")
    add("--seconds", type=float, default=600)
    add("--readers", type=int, default=8)
    add("--seed", type=int, default=0)
    add("--database", metavar="URL", help=f"PostGIS, in which psql makes and drops {TABLE}")
    return parser.parse_args()


def sample(server: Server) -> Sample:
    process = Path(f"/proc/{server.process.pid}")
    resident = int((process / "status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    on_host = ("tile", "block", "geometry")
    cached = sum(server.metric("cache_bytes", f'"{cache}"') for cache in on_host) / 2**20
    counts = (len(list((process / folder).iterdir())) for folder in ("fd", "task"))
    return Sample(resident - cached, *counts)


def load(
    server: Server, writers: list[Writer], readers: list[Reader], seconds: float
) -> list[Sample]:
    stopped, samples = threading.Event(), []

    def repeat(act: Callable[[], None], pause: float) -> None:
        try:
            while not stopped.wait(pause):
                act()
        finally:
            stopped.set()

    with ThreadPoolExecutor(len(writers) + len(readers)) as pool:
        work = [pool.submit(repeat, writer.write, 0.1) for writer in writers]
        work += [pool.submit(repeat, reader.read, 0) for reader in readers]
        began = time.monotonic()
        try:
            for count in range(1, SAMPLES + 1):
                if stopped.wait(began + seconds * count / SAMPLES - time.monotonic()):
                    break
                samples.append(sample(server))
        finally:
            stopped.set()
            for future in work:
                future.result()
    return samples


def flatness(samples: list[Sample], clients: int, seconds: float) -> list[Row]:
    """The first quarter warms up. The median of the last is held against that of the second."""
    quarter, rows = len(samples) // 4, list[Row]()
    drift = DRIFT_MIB if seconds >= SETTLED_SECONDS else EARLY_DRIFT_MIB
    for title, name, slack in [
        ("Memory beyond the caches, MiB", "uncached_mib", drift),
        # Each request under way may hold one.
        ("Open files", "descriptors", clients),
        ("Threads", "threads", clients),
    ]:
        parts = (samples[quarter : 2 * quarter], samples[-quarter:])
        early, late = (
            statistics.median(getattr(sample, name) for sample in part) for part in parts
        )
        target = f"at most {slack} more"
        rows.append((title, f"{early:.0f}, then {late:.0f}", target, late <= early + slack))
    return rows


def leftovers(writer: Writer, data: Path) -> list[Row]:
    """What stays in the store once every stored layer is deleted."""

    def count() -> tuple[int, int]:
        files = list(data.glob("*/*"))
        in_place = sum(bool(DERIVED_IN_PLACE.match(file.name)) for file in files)
        return len(files) - in_place, in_place

    writer.delete_all()
    # Files are removed in the background.
    deadline = time.monotonic() + CLEANUP_SECONDS
    while (counts := count())[0] or counts[1] > MAX_DERIVED_IN_PLACE:
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    (left, in_place), limit = counts, MAX_DERIVED_IN_PLACE
    return [
        ("Files left once all is deleted", str(left), "0", not left),
        ("Files derived from those in place", str(in_place), f"at most {limit}", in_place <= limit),
    ]


def fill_label_caches(writer: Writer, reader: Reader) -> None:
    """No metric shows these caches, so their slow filling would look like a leak."""
    (index,) = (index for index, slot in enumerate(writer.slots) if slot.role == "points")
    (reading,) = (reading for reading in reader.readings if reading.kind == "labelled tiles")
    for _ in range(80):
        writer.advance(index)
        for _ in range(4):
            reader.check(reading)


def soak(server: Server, site: Site, args: argparse.Namespace) -> list[Row]:
    seeds, data = random.Random(args.seed), site.folder / "data"
    # A change in place takes a second or two to show, so those have a writer of their own.
    groups = [stored_slots(site), slots_in_place(site)]
    writers = [Writer(site, slots, seeds.random()) for slots in groups]
    readers = [Reader(site, groups[0] + groups[1], seeds.random()) for _ in range(args.readers)]
    clients = [*writers, *readers]
    readers[0].read_each()
    if args.seconds >= SETTLED_SECONDS:
        fill_label_caches(writers[0], readers[0])
    samples = load(server, writers, readers, args.seconds)
    # Nothing changes now, so only the latest versions are right.
    readers[0].read_each()
    done = sum((client.done for client in clients), Counter[str]())
    faults = [fault for client in clients for fault in client.faults]
    for fault in faults[:10]:
        print(fault)
    rows: list[Row] = [
        (kind[0].upper() + kind[1:], f"{done[kind]:,}", "", None)
        for kind in sorted(done, key=str.lower)
    ]
    rows.append(("Wrong answers and errors", str(len(faults)), "0", not faults))
    has_gpu = server.metric("gpu_pinned_bytes") > 0
    if has_gpu:
        on_gpu = server.metric("tiles_rendered_total", "gpu")
        failed = server.metric("gpu_fallbacks_total", "fault")
        rows.append(("Tiles drawn on the GPU", f"{on_gpu:,.0f}", "", None))
        rows.append(("Faults of the GPU", f"{failed:.0f}", "0", not failed))
    parts = [sum(BUDGETS_MIB.values()), BEYOND_BUDGETS_MIB, *[CUDA_MIB] * has_gpu]
    peak, allowed = server.peak_mib(), "at most " + " + ".join(map(str, parts))
    rows.append(("Peak memory, MiB", f"{peak:.0f}", allowed, peak <= sum(parts)))
    rows += flatness(samples, len(clients), args.seconds)
    rows += leftovers(writers[0], data)
    server.process.terminate()
    status = server.process.wait(PATIENCE)
    return [*rows, ("Exit status after SIGTERM", str(status), "0", status == 0)]


def main() -> int:
    args = parse_arguments()
    env = {f"TILERY_{name.upper()}": f"{size}MiB" for name, size in BUDGETS_MIB.items()}
    env["TILERY_MAX_IN_MEMORY_FILE"] = str(MAX_IN_MEMORY_FILE)
    with ExitStack() as stack:
        work = stack.enter_context(tempfile.TemporaryDirectory())
        site = Site(Path(work), args.database)
        site.prepare()
        if site.database:
            stack.callback(site.sql, f"DROP TABLE {TABLE}")
        command = [str(args.binary), "serve", "--backend", args.backend]
        command += ["--config", f"{work}/tilery.toml", "--data-dir", f"{work}/data"]
        command += ["--allow", f"{work}/scenes", "--listen", "127.0.0.1:{port}"]
        server = stack.enter_context(start([*command, "--log-level", "error"], "", env))
        server.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        site.url, site.process = f"http://127.0.0.1:{server.port}", server.process
        server.wait_for("/readyz")
        rows = soak(server, site, args)
    print(f"{args.seconds:g} s on {args.backend}, {args.readers} readers, {CORES} cores")
    for title, found, target, met in rows:
        verdict = {None: "", True: "met", False: "MISSED"}[met]
        print(f"{title:<34}{found:>16}  {target:<26}{verdict}".rstrip())
    return int(any(met is not None and not met for *_, met in rows))


if __name__ == "__main__":
    raise SystemExit(main())
