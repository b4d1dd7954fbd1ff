"""Uploads whose encoding store format 1 guessed, in ways that today's rules do not."""

import io
import json
import struct
import zipfile


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def table(name, header="lon,lat"):
    return f"{header},name\n1,2,{name}\n"


def shapefile(width, *cells, driver=0):
    """A point for each cell of a string field, with no .cpg."""
    shp = struct.pack(">i20xi", 9994, 50 + 14 * len(cells)) + struct.pack("<2i64x", 1000, 1)
    dbf = struct.pack("<B3xIHH17xB2x", 3, len(cells), 65, width + 1, driver)
    dbf += struct.pack("<11sc4xB15x", b"name", b"C", width) + b"\r"
    for number, cell in enumerate(cells, 1):
        shp += struct.pack(">2i", number, 10) + struct.pack("<i2d", 1, 1, 2)
        dbf += b" " + cell[:width].ljust(width)
    return zipped({"a.shp": shp, "a.dbf": dbf, "a.prj": "EPSG:4326"})


POINT = {"type": "Point", "coordinates": [1, 2]}
FEATURE = {"type": "Feature", "properties": {"name": "Hawaì ¼ ½"}, "geometry": POINT}
GEOJSON = json.dumps(FEATURE, ensure_ascii=False)
CUT = shapefile(7, "Шуя.".encode(), "1 Пушкин".encode())
GERMAN = table("ðóññêèé ãîðîä Ìîñêâà", "längengrad,breitengrad")

# By id: the file, the options in its record, the encoding that it must end with, and its names.
UPLOADS = {
    "csv": (table("Москва").encode("cp1251"), {}, "windows-1252", ["Ìîñêâà"]),
    "geojson": (GEOJSON.encode("cp1252"), {}, "windows-1252", ["Hawaì ¼ ½"]),
    "header": (GERMAN.encode("cp1252"), {}, "windows-1252", ["ðóññêèé ãîðîä Ìîñêâà"]),
    "dbf": (shapefile(9, "Crème".encode("cp1252"), driver=0x57), {}, "windows-1252", ["Crème"]),
    "russian-dbf": (shapefile(9, "Москва".encode("cp1251")), {}, "windows-1252", ["Ìîñêâà"]),
    "cut-dbf": (CUT, {}, "utf-8", ["Шуя.", "1 Пу\ufffd"]),
    "utf-16": (zipped({"a.csv": table("Łódź").encode("utf-16be")}), {}, "utf-16be", ["Łódź"]),
    "overridden": (table("Łódź").encode("utf-16le"), {"encoding": "cp1250"}, "utf-16le", ["Łódź"]),
    "declared": (table("Łódź").encode("cp1250"), {"encoding": "cp1250"}, "cp1250", ["Łódź"]),
    "marked": (table("Łódź").encode("utf-16"), {}, None, ["Łódź"]),
    "utf-8": (table("Łódź", "x,y").encode(), {"crs": "\ufeffEPSG:4326"}, None, ["Łódź"]),
    "utf-8-dbf": (shapefile(20, "\ufffd Łódź".encode()), {}, None, ["\ufffd Łódź"]),
}


def store_as_format_1(server, read, write):
    """Uploads the files and stops the server. `read` and `write` take a path in its store."""
    for name, (content, _, encoding, _) in UPLOADS.items():
        server.send(content, name, encoding=encoding, crs="EPSG:4326")
    server.stop()
    for name, (_, options, _, _) in UPLOADS.items():
        record = json.loads(read(f"layers/{name}.json"))
        record = {key: record[key] for key in ["type", "file", "blake3"]} | options
        write(f"layers/{name}.json", json.dumps(record).encode())
    write("store.json", b'{"format": 1}')


def assert_text_is_kept(server, read):
    for name, (_, _, _, names) in UPLOADS.items():
        features = server.get(f"/layers/{name}/features.geojson").json()["features"]
        assert [feature["properties"]["name"] for feature in features] == names, name
    for name, (_, _, encoding, _) in UPLOADS.items():
        assert json.loads(read(f"layers/{name}.json")).get("encoding") == encoding, name
    assert json.loads(read("store.json")) == {"format": 2}
