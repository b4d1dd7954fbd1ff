#!/usr/bin/env python3
"""Write the table of named colour ramps. Needs matplotlib and cmocean."""

from pathlib import Path

import cmocean
import matplotlib
import numpy as np

TABLE = Path(__file__).parent.parent / "src/paint/ramps.txt"
CREDIT = (
    "# Sampled at 256 levels by tools/make_ramps.py from Matplotlib {} (PSF-style licence; it\n"
    "# credits ColorBrewer by Cynthia Brewer, Apache-2.0, and others) and cmocean {} (MIT).\n"
)


def main() -> None:
    """Sample every ramp; where both libraries use a name, Matplotlib's wins."""
    own = {name: ramp for name, ramp in matplotlib.colormaps.items() if "." not in name}
    ramps = {name.lower(): ramp for name, ramp in (cmocean.cm.cmap_d | own).items()}
    lines = [CREDIT.format(matplotlib.__version__, cmocean.__version__)]
    for name, ramp in sorted(ramps.items()):
        if not name.endswith(("_r", "_i")):
            levels = (ramp(np.linspace(0, 1, 256))[:, :3] * 255).astype(np.uint8)
            lines.append(f"{name} {levels.tobytes().hex()}\n")
    TABLE.write_text("".join(lines))


if __name__ == "__main__":
    main()
