#!/usr/bin/env python3
"""Write the table of named colour ramps. Needs matplotlib, cmocean and rio-tiler."""

from pathlib import Path
from typing import cast

import cmocean
import matplotlib
import numpy as np
import rio_tiler.colormap

TABLE = Path(__file__).parent.parent / "src/paint/ramps.txt"
CREDIT = (
    "# Sampled at 256 levels by tools/make_ramps.py from Matplotlib {} (PSF-style licence; it\n"
    "# credits ColorBrewer by Cynthia Brewer, Apache-2.0, and others) and cmocean {} (MIT).\n"
    "# cfastie, rplumbo and schwarzwald are from rio-tiler {} (BSD-3-Clause).\n"
)
FROM_RIO_TILER = ["cfastie", "rplumbo", "schwarzwald"]


def main() -> None:
    """Sample every ramp; where both libraries use a name, Matplotlib's wins."""
    builtin = {name: ramp for name, ramp in matplotlib.colormaps.items() if "." not in name}
    ramps = {name.lower(): ramp for name, ramp in (cmocean.cm.cmap_d | builtin).items()}
    tables = {
        name: ramp(np.linspace(0, 1, 256))[:, :3] * 255
        for name, ramp in ramps.items()
        if not name.endswith(("_r", "_i"))
    }
    for name in FROM_RIO_TILER:
        colours = cast("dict[int, tuple[int, ...]]", rio_tiler.colormap.cmap.get(name))
        tables[name] = np.array([colours[level][:3] for level in range(256)])
    lines = [CREDIT.format(matplotlib.__version__, cmocean.__version__, rio_tiler.__version__)]
    for name, table in sorted(tables.items()):
        lines.append(f"{name} {table.astype(np.uint8).tobytes().hex()}\n")
    TABLE.write_text("".join(lines))


if __name__ == "__main__":
    main()
