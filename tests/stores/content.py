"""What the kept stores were made of, on a plane where a unit is a pixel."""

import numpy as np
from shapely import box
from support import cases

PATTERN = cases.pattern(64, 64)
COLOURS = np.stack([cases.pattern(64, 64, phase) for phase in (0, 61, 122)])
# Long strips, so that levels are built for it.
WIDE = np.tile(PATTERN, 17)
FIELDS = [box(8, 8, 40, 40), box(44, 4, 60, 24)]
FLOOD = box(24, 16, 52, 56)
