"""Folds the datum steps of a PROJ pipeline into one seven-parameter shift to WGS 84."""

import math

import numpy as np
from numpy.typing import NDArray

ARC_SECOND = math.radians(1 / 3600)
Matrix = NDArray[np.float64]
Step = dict[str, str]


class NotHelmertError(Exception):
    """The pipeline changes datum by a step that seven parameters cannot express."""


def steps(pipeline: str) -> list[Step]:
    return [
        {key: value for key, _, value in (word[1:].partition("=") for word in step.split())}
        for step in pipeline.split("+step")
    ]


def vector(step: Step, prefix: str) -> Matrix:
    return np.array([float(step.get(prefix + axis, 0)) for axis in "xyz"])


def towards_wgs84(step: Step) -> Matrix:
    """The 4 x 4 matrix that undoes a step of a pipeline that starts at WGS 84."""
    rx, ry, rz = vector(step, "r") * ARC_SECOND
    if "exact" in step and max(abs(rx), abs(ry), abs(rz)) > 1e-4:
        raise NotHelmertError
    rotation = np.array([[1, -rz, ry], [rz, 1, -rx], [-ry, rx, 1]])
    if step.get("convention") == "coordinate_frame":
        rotation = rotation.T
    scale, pivot = 1 + float(step.get("s", 0)) * 1e-6, vector(step, "p")
    translation = vector(step, "") + pivot - scale * rotation @ pivot
    matrix = np.identity(4)
    if "inv" in step:
        matrix[:3, :3], matrix[:3, 3] = scale * rotation, translation
    else:
        matrix[:3, :3], matrix[:3, 3] = rotation.T / scale, -rotation.T @ translation / scale
    return matrix


def extra_longitude(pipeline: str, meridian: float) -> float:
    """Degrees that the pipeline adds to longitudes, beyond moving to the system's own meridian."""
    added, moved_to_own = 0.0, False
    for step in steps(pipeline):
        if "pm" not in step:
            continue
        if step["proj"] == "longlat" and not step["pm"][0].isalpha():
            added += float(step["pm"]) * (1 if "inv" in step else -1)
        else:
            moved_to_own = True
    return added if moved_to_own or not added else added + meridian


def to_wgs84(pipeline: str, meridian: float) -> list[float]:
    """Metres, arc seconds (position vector) and parts per million; empty for no shift."""
    matrix, shifted = np.identity(4), False
    for step in steps(pipeline):
        method = step.get("proj", "")
        if method in ("helmert", "molobadekas"):
            matrix = matrix @ towards_wgs84(step)
        elif method in ("geogoffset", "affine", "deformation", "tinshift") or "gridshift" in method:
            raise NotHelmertError
        shifted |= method == "cart"
    extra = extra_longitude(pipeline, meridian) * 3600
    if abs(extra) > (60 if shifted else 1e-4):
        raise NotHelmertError
    if not shifted:
        return []
    matrix = matrix @ towards_wgs84({"rz": str(extra)})
    scale = np.trace(matrix[:3, :3]) / 3
    turn = (matrix - matrix.T) / 2 / scale / ARC_SECOND
    values = [*matrix[:3, 3], turn[2, 1], turn[0, 2], turn[1, 0], (scale - 1) * 1e6]
    rounded = [round(float(value), 6) for value in values]
    return rounded if any(rounded[3:]) else rounded[:3]
