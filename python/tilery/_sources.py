"""Turns what a caller adds into the body of a request: a definition, or a file to upload."""

from __future__ import annotations

import errno
import json
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

# What may follow a file's stem or its name in the name of a file that belongs to it.
RASTER_SIDECARS = r"\.(prj|tfw|tifw|tiffw|tfwx|j2w|jp2w|wld|tab|ovr|msk|aux\.xml)"
SIDECARS = {
    ".shp": r"\.(shx|dbf|prj|cpg)",
    ".csv": r"\.(prj|csvt)",
    ".gpkg": "-wal",
    **dict.fromkeys([".tif", ".tiff", ".jp2"], RASTER_SIDECARS),
}
# xarray ignores these attributes, and keeps them when the values change, as with their unit.
STALE = r"(valid_(range|min|max)|actual_range|STATISTICS_\w+)"
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(re.match(r"(?!file:)[a-zA-Z][\w+]*://", source))


def _path_of(source: Any) -> Path | None:
    if is_url(source) or not isinstance(source, (str, os.PathLike)):
        return None
    path = Path(re.sub("^file://", "", os.fspath(source))).expanduser().absolute()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return path


def name_of(source: Any) -> str:
    """A file name from which the layer's id is made."""
    if is_url(source):
        return Path(unquote(urlsplit(source).path)).name or "layer"
    path = _path_of(source)
    if path:
        return path.resolve().name if path.name == ".." else path.name
    name = getattr(source, "name", None)
    return f"{name}.nc" if isinstance(name, str) else "layer"


def definitions(source: Any, is_local: bool) -> list[bytes]:
    """The JSON bodies that may stand for the source, to be tried in order. None, for an upload."""
    path = _path_of(source)
    if is_url(source) or (path and is_local):
        url = str(path or source)
        # Only the server can tell a folder that is one dataset, such as Zarr, from a mosaic.
        is_folder = path.is_dir() if path else url.endswith("/")
        kinds = ["Source", "Mosaic"] if is_folder else ["Source"]
        return [json.dumps({"type": kind, "url": url}).encode() for kind in kinds]
    if isinstance(source, Mapping) and not hasattr(source, "to_netcdf"):
        return [json.dumps(dict(source), default=os.fspath).encode()]
    return []


def as_file(source: Any, folder: Path) -> Path:
    """A file that holds the source, which is written into `folder` unless there is one."""
    path = _path_of(source)
    if path:
        return _with_sidecars(path, folder)
    if hasattr(source, "to_netcdf"):
        return _write_array(source, folder)
    if hasattr(source, "to_file") and hasattr(source, "geometry"):
        return _write_features(source, folder)
    raise TypeError(
        f"a {type(source).__name__} cannot be a layer; give a path, a URL, a GeoDataFrame, "
        "an xarray DataArray or Dataset, or a dict that is GeoJSON or a definition"
    )


def _with_sidecars(path: Path, folder: Path) -> Path:
    """The file, or a zip of all that belongs to it."""
    if path.is_dir():
        if not any((path / mark).exists() for mark in ZARR_MARKS):
            raise ValueError(f"{path} is a folder, and only a Zarr store can be uploaded whole")
        root, files = path, [file for file in path.rglob("*") if file.is_file()]
    elif path.suffix.lower() in SIDECARS:
        stem = f"{re.escape(path.stem)}({re.escape(path.suffix)})?"
        sidecar = re.compile(stem + SIDECARS[path.suffix.lower()], re.IGNORECASE)
        root = path.parent
        files = [path, *(file for file in root.iterdir() if sidecar.fullmatch(file.name))]
    else:
        return path
    if files == [path]:
        return path
    with zipfile.ZipFile(folder / "upload.zip", "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
    return folder / "upload.zip"


def _write_features(frame: Any, folder: Path) -> Path:
    if frame.ndim == 1:
        frame = frame.to_frame("geometry")
    shapes = frame.select_dtypes("geometry").columns
    frame = frame.drop(columns=[name for name in shapes if name != frame.geometry.name])
    frame = frame.rename(columns=str)
    # An index would reorder the features, and has no place for those with no geometry.
    frame.to_file(folder / "features.fgb", driver="FlatGeobuf", SPATIAL_INDEX="NO")
    return folder / "features.fgb"


def _write_array(data: Any, folder: Path) -> Path:
    is_dataset = hasattr(data, "data_vars")
    # The bands of an image that rioxarray has opened stay bands, so that three are shown in colour.
    if not is_dataset and hasattr(data, "rio") and data.dims == ("band", "y", "x") and data.rio.crs:
        image = _without_packing(data)
        if image.dtype == bool:
            image = image.astype("uint8")
        image.rio.to_raster(folder / "image.tif", tiled=True)
        return folder / "image.tif"
    dataset = (data if is_dataset else data.to_dataset(name=str(data.name or "values"))).copy()
    mappings = [name for name, coord in dataset.coords.items() if "crs_wkt" in coord.attrs]
    dataset.attrs = _storable(dataset.attrs)
    for name, variable in dataset.variables.items():
        mapping = variable.encoding.get("grid_mapping")
        # The packing of the file that the data came from may not hold its values any more.
        variable.attrs, variable.encoding = _storable(variable.attrs), {}
        # Arithmetic keeps the coordinate that holds the CRS, but drops the reference to it.
        if name in dataset.data_vars and (mapping or len(mappings) == 1):
            variable.attrs.setdefault("grid_mapping", mapping or mappings[0])
    dataset.to_netcdf(folder / "cube.nc")
    return folder / "cube.nc"


def _without_packing(image: Any) -> Any:
    """A copy that is written with the values that it has in memory."""
    crs, image = image.rio.crs, image.copy(deep=False)
    image.attrs, image.encoding = _storable(image.attrs), {}
    # The names of the bands stay behind when some are selected.
    names = image.attrs.get("long_name")
    if isinstance(names, (list, tuple)) and len(names) != image.sizes["band"]:
        del image.attrs["long_name"]
    return image.rio.write_crs(crs)


def _storable(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """The attributes that a file can hold, and that are sure to fit the values."""
    return {
        name: value
        for name, value in attributes.items()
        if isinstance(name, str)
        and not re.fullmatch(STALE, name)
        and not isinstance(value, bool)
        and (isinstance(value, (str, int, float, list, tuple)) or hasattr(value, "dtype"))
    }
