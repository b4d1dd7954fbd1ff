"""Trips summed by county, beside GeoPandas and DuckDB."""

import importlib
import importlib.util
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from overlays import median_seconds
from report import Report
from servers import CORES, tilery

TOWNS = 2000
DUCKDB_QUERY = """
    SELECT zone, count(fare), sum(fare) FROM trips JOIN counties ON ST_Intersects(shape, point)
    GROUP BY zone ORDER BY zone"""


def make_trips(counties: Any, count: int) -> Any:
    """Points in no order, around towns whose sizes follow Zipf's law."""
    random = np.random.default_rng(1)
    centres = shapely.get_coordinates(counties.sample(TOWNS, random_state=1).representative_point())
    sizes = 1 / np.arange(1, TOWNS + 1)
    town = random.choice(TOWNS, count, p=sizes / sizes.sum())
    xy = centres[town] + random.normal(0, 1, (count, 2)) * 0.3 * sizes[town, None] ** 0.25
    fares = {"fare": random.lognormal(2.5, 0.6, count).round(2)}
    geopandas = importlib.import_module("geopandas")
    return geopandas.GeoDataFrame(fares, geometry=shapely.points(xy), crs=counties.crs)


def measure_trips(report: Report, binaries: Path, file: Path, work: Path, count: int) -> None:
    """Each starts from its own loaded form of both layers. Ours also writes JSON and sends it."""
    if not importlib.util.find_spec("geopandas"):
        report.row("trips beside GeoPandas", "not measured: it is not installed")
        return
    geopandas = importlib.import_module("geopandas")
    counties = geopandas.read_file(file, encoding="latin1").set_crs(4326, allow_override=True)
    counties.geometry = counties.make_valid(method="structure")
    trips = make_trips(counties, count)
    trips.to_parquet(work / "trips.parquet")
    counties.to_parquet(work / "counties.parquet")
    flags, replies = [str(work / "counties.parquet"), "--backend", "cpu"], []
    with tilery(binaries / "tilery", work / "trips.parquet", work / "data", *flags) as server:
        path = "/zonal/trips/counties?attribute=fare"
        ours = median_seconds(lambda: replies.append(server.get(path)))
    found = {
        row["id"]: (row["count"], row["sum"]) for row in json.loads(replies[0]) if row["count"]
    }

    def compare(peer: str, seconds: float, rows: Any, times: float) -> None:
        # The peers round as they add, and ours does not.
        is_right = len(rows) == len(found) and all(
            found[zone][0] == number and math.isclose(found[zone][1], total, rel_tol=1e-9)
            for zone, number, total in rows
        )
        report.row(f"  counts and sums, beside {peer}", str(len(rows)), "", "equal", is_right)
        figures = f"{ours * 1000:.0f} ms", f"{peer}, {seconds * 1000:.0f} ms"
        report.ratio(f"cpu: {count:,} trips summed by county", *figures, seconds / ours, times)

    zones, tables = counties[["geometry"]], []
    seconds = median_seconds(
        lambda: tables.append(trips.sjoin(zones).groupby("index_right").fare.agg(["count", "sum"]))
    )
    compare("GeoPandas", seconds, list(tables[0].itertuples()), 15)
    if not importlib.util.find_spec("duckdb_extension_spatial"):
        report.row("trips beside DuckDB", "not measured: it is not installed")
        return
    database = importlib.import_module("duckdb").connect(
        config={"threads": CORES, "extension_directory": str(work)}
    )
    importlib.import_module("duckdb_extensions").import_extension("spatial", con=database)
    database.execute(f"""LOAD spatial;
        CREATE TABLE trips AS SELECT fare, geometry AS point FROM '{work}/trips.parquet';
        CREATE TABLE counties AS SELECT file_row_number AS zone, geometry AS shape
        FROM read_parquet('{work}/counties.parquet', file_row_number = true)""")
    seconds = median_seconds(lambda: tables.append(database.execute(DUCKDB_QUERY).fetchall()))
    compare("DuckDB", seconds, tables[-1], 2)
