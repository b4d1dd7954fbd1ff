"""Tables with no geometry, and their joins by key, against pandas."""

import gzip
import io
import re
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from shapely import box
from support.features import COUNTIES, geojson, window
from support.origin import Origin
from support.server import values

ROWS = [
    {"fips": "01001", "name": "Côte, Nord", "rate": 3.25},
    {"fips": "01003", "name": "NA", "rate": None},
    {"fips": "48201", "name": "Harris", "rate": 12.5},
]
CSV = 'fips,name,rate\n01001,"Côte, Nord",3.25\n01003,NA,\n48201,Harris,12.5\n'


def rows(layer):
    return [feature["properties"] for feature in layer.get("/features.geojson").json()["features"]]


def squares(server, **columns):
    count = len(next(iter(columns.values())))
    return server.send(geojson([box(n * 8, 0, n * 8 + 8, 64) for n in range(count)], **columns))


def definition(layer, text, on=None, **more):
    table = layer.server.send(text, geometry="none")
    return {"type": "Join", "layer": layer.name, "table": table.name, "on": on or "key", **more}


def joined(layer, text, on=None, **more):
    return layer.server.define(definition(layer, text, on, **more))


SAVED = {
    "plain": CSV.encode(),
    "excel": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "german": "fips;name;rate\n01001;Côte, Nord;3,25\n01003;NA;\n48201;Harris;12,5".encode(
        "cp1252"
    ),
    "unicode text": CSV.replace(",", "\t").replace("e\t N", "e, N").encode("utf-16"),
    "titled": f"Rates by county,,\nSource: BLS, 2020\n\n{CSV},,\n".encode(),
    "sep": f"sep=,\n{CSV}".encode(),
    "spaced": CSV.replace(',"', ', "').replace(",N", " , N").replace(",r", ", r").encode(),
    "gzip": gzip.compress(CSV.encode()),
    "parquet": pd.DataFrame(ROWS).to_parquet(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_is_read_however_it_was_saved(cpu_server, saved):
    table = cpu_server.send(SAVED[saved], geometry="none")
    described = table.get().json()
    assert (described["kind"], described["row_count"]) == ("table", 3)
    assert rows(table) == ROWS
    assert table.get("/source").content == SAVED[saved]


def test_a_table_may_be_remote_or_too_large_for_a_vector_layer_in_memory(start):
    origin = Origin()
    server = start("--allow", origin.url, "--max-in-memory-file", "0")
    for saved in ["plain", "parquet"]:
        url = origin.put(f"/{saved}", SAVED[saved])
        assert rows(server.define({"type": "Source", "url": url, "geometry": "none"})) == ROWS
    origin.stop()
    layer = joined(squares(server, key=[48201]), CSV.encode(), {"key": "fips"})
    assert rows(layer) == [{"key": 48201, "name": "Harris", "rate": 12.5}]


def test_a_table_has_no_map(start, tmp_path):
    server = start("--allow", tmp_path)
    for body in [SAVED["plain"], SAVED["parquet"]]:
        assert "?geometry=none" in server.problem("PUT", "/layers/rates", 422, data=body)
    (tmp_path / "sites.csv").write_text(",lon,lat\n0,1,2\n1,3,4\n")
    table = server.define({"type": "Source", "url": f"{tmp_path}/sites.csv", "geometry": "none"})
    assert [row["lat"] for row in rows(table)] == [2, 4]
    assert table.get("/statistics").json()["lon"]["max"] == 3
    for path in ["/tiles/0/0/0.png", "/tiles/0/0/0.mvt", "/tilejson.json", "/point/1,2"]:
        assert "no geometry" in table.problem(path, 400)
    other = squares(server, n=[1])
    assert "no geometry" in server.problem("GET", f"/layers/{other.name},{table.name}", 400)
    for path in ["/wms", "/wmts/1.0.0/WMTSCapabilities.xml"]:
        assert other.name in server.get(path).text and table.name not in server.get(path).text
    for body, params, status, word in [
        (CSV.encode(), {"geometry": "wkt"}, 400, "none"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", {"geometry": "none"}, 422, "line 4"),
        (geojson([box(0, 0, 1, 1)]), {"geometry": "none"}, 422, "GeoJSON"),
    ]:
        assert word in server.problem("PUT", "/layers/x", status, data=body, params=params)


def test_counties_get_rates_as_from_a_merge_although_the_table_lost_its_zeros(cpu_server):
    counties = geopandas.read_file(COUNTIES, encoding="latin1").set_crs(4326, allow_override=True)
    counties.to_parquet(file := io.BytesIO())
    codes = [*counties.FIPS.drop_duplicates().sample(frac=0.98, random_state=1), "99001"]
    rates = pd.DataFrame({"fips": codes, "rate": np.arange(len(codes)) / 4, "NAME": "x"})
    text = rates.astype({"fips": int}).to_csv(index=False)
    layer = joined(cpu_server.send(file.getvalue()), text, {"FIPS": "fips"})
    due = counties.merge(rates, "left", left_on="FIPS", right_on="fips", suffixes=("", "_2"))
    ours = pd.DataFrame(rows(layer))
    pd.testing.assert_frame_equal(ours, due.drop(columns=["geometry", "fips"]), check_dtype=False)
    report, missed = layer.get().json()["join"], due.FIPS[due.rate.isna()].tolist()
    assert report["matched"] == due.rate.count()
    assert report["matched_as_codes"] == due.fips.dropna().str.startswith("0").sum() > 100
    assert report["unmatched_features"] == {"count": len(missed), "keys": missed}
    assert report["unmatched_rows"] == {"count": 1, "keys": ["99001"]}


@pytest.mark.parametrize(
    ("keys", "spelled", "due"),
    [
        ([1001, 7, None], ["01001", "007", ""], [0, 1, None]),
        (["01001", "7"], ["1001.0", "7.0", ""], [0, 1]),
        ([1001.0, 2.5], ['"=""01001"""', "2.5"], [0, 1]),
        (["TX ", "tx", "A07"], ["TX", "A7"], [0, None, None]),
        ([2**53 + 1, 2**53], [str(2**53 + 1)], [0, None]),
        # A side that has both spellings means two things by them.
        (["01", "1", "2"], ["1", "01", "02"], [1, 0, 2]),
        (["01", "1", "2"], ["01", "02"], [0, None, 1]),
        ([1, 2], ["01", "001", "02"], [None, 2]),
    ],
)
def test_spellings_of_one_code_match(cpu_server, keys, spelled, due):
    text = "key,row\n" + "".join(f"{key},{row}\n" for row, key in enumerate(spelled))
    layer = joined(squares(cpu_server, key=keys), text)
    assert [row["row"] for row in rows(layer)] == due
    assert layer.get().json()["join"]["unmatched_features"]["count"] == due.count(None)


def test_a_feature_takes_one_row(cpu_server):
    layer = squares(cpu_server, state=["01", "02"], key=["001", "001"])
    text = "state,key,year,rate\n1,1,2020,5\n2,1,2020,6\n1,1,2021,7\n2,1,2020,6\n9,9,1,8\n9,9,1,9\n"
    both = ["state", "key"]
    detail = cpu_server.problem("PUT", "/layers/x", 422, json=definition(layer, text, both))
    assert 'several different rows for the key "1, 1"' in detail
    chosen = joined(layer, text, both, **{"right.filter": "year != 2021"})
    assert [row["rate"] for row in rows(chosen)] == [5, 6]
    for on, status, words in [
        ({"key": "rate"}, 422, ['"001"', '"5"']),
        ({"fips": "key"}, 400, ["state, key"]),
        ({"key": "fips"}, 422, ["the table", "year, rate"]),
        (7, 422, ['"on"']),
    ]:
        detail = cpu_server.problem("PUT", "/layers/x", status, json=definition(layer, text, on))
        assert all(word in detail for word in words), detail


def test_a_join_is_drawn_and_follows_its_table(cpu_server):
    join = definition(squares(cpu_server, key=["01", "02", "03"]), "key,rate\n1,5\n2,6\n")
    layer = cpu_server.define(join)

    def burned():
        pixels, valid = values(window(layer, "tif", attribute="rate"))
        return np.where(valid, pixels[0], 0)[0, :24:8].tolist()

    assert burned() == [5, 6, 0]
    assert layer.get().json()["notes"] == ['features that got no row: 1, with keys such as "03"']
    cpu_server.send("key,rate\n3,9\n", join["table"], geometry="none")
    assert burned() == [0, 0, 9]
    assert "join" in cpu_server.problem("DELETE", f"/layers/{join['table']}", 409)
    # Any vector layer's fields can be the table.
    other = squares(cpu_server, key=[3, 1], owner=["Ann", "Bo"])
    owners = rows(cpu_server.define(join | {"table": other.name}))
    assert [row["owner"] for row in owners] == ["Bo", None, "Ann"]


def test_a_join_that_passes_the_memory_budget_is_refused_before_it_is_made(start):
    server = start("--max-vector-memory", "32MiB")
    layer = squares(server, county=["a"] * 5000)
    table = server.send(f"county,report\na,{'x' * 100_000}\n", geometry="none")

    def peak_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10

    before = peak_bytes()
    join = {"type": "Join", "layer": layer.name, "table": table.name, "on": "county"}
    assert "--max-vector-memory" in server.problem("PUT", "/layers/joined", 413, json=join)
    assert peak_bytes() - before < 5000 * 100_000 / 2
