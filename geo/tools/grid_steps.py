"""Reduces a PROJ pipeline to its datum steps, in the form that `shift_grids/step.rs` parses."""

import math

from helmert import NotHelmertError, Step, steps

# Semi-major axes and inverse flattenings, by PROJ's names.
Ellipsoids = dict[str, tuple[float, float]]

UNSUPPORTED = ("molobadekas", "geogoffset", "affine", "deformation", "defmodel", "tinshift")


def ellipsoid(step: Step, named: Ellipsoids) -> tuple[float, float]:
    if "ellps" in step:
        return named[step["ellps"]]
    a = float(step.get("a") or step["R"])
    b = float(step.get("b", a))
    return a, float(step.get("rf", a / (a - b) if a != b else 0))


def helmert(step: Step) -> list[float]:
    """Metres, arc seconds (position vector) and parts per million, at the reference epoch."""
    sign = -1 if step.get("convention") == "coordinate_frame" else 1
    rotations = [sign * float(step.get(f"r{axis}", 0)) for axis in "xyz"]
    if "exact" in step and math.hypot(*rotations) > 20:
        raise NotHelmertError
    return [*(float(step.get(axis, 0)) for axis in "xyz"), *rotations, float(step.get("s", 0))]


def datum_steps(pipeline: str, named: Ellipsoids) -> list[list[object]]:
    """Each step's name, with a leading minus if it is inverted, and its arguments."""
    found: list[list[object]] = []
    for step in steps(pipeline):
        method = step.get("proj", "")
        name = ("-" if "inv" in step else "") + method
        if method in UNSUPPORTED:
            raise NotHelmertError
        if method == "cart":
            found.append([name, *ellipsoid(step, named)])
        elif method == "helmert":
            found.append([name, *helmert(step)])
        elif method in ("hgridshift", "gridshift"):
            found.append([name, step["grids"]])
        elif method == "xyzgridshift":
            side = step.get("grid_ref", "input_crs")
            found.append([name, step["grids"], side, *ellipsoid(step, named)])
    return found
