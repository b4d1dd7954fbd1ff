//! Longitudes and latitudes on a sphere whose pole has been moved.

/// A rotated pole, as regional weather and climate models use to keep their cells square.
#[derive(Debug, Clone, Copy)]
pub struct RotatedPole {
    /// The rotated frame's axes as unit vectors: towards its (0, 0), its (90, 0) and its pole.
    axes: [[f64; 3]; 3],
    /// The rotated longitude of the true north pole.
    turn: f64,
}

impl RotatedPole {
    /// The rotation with CF's `grid_north_pole_longitude`, `grid_north_pole_latitude` and
    /// `north_pole_grid_longitude`, in degrees.
    pub fn new(pole_lon: f64, pole_lat: f64, turn: f64) -> Self {
        let origin = (pole_lon + 180.0, 90.0 - pole_lat);
        Self { axes: [origin, (pole_lon - 90.0, 0.0), (pole_lon, pole_lat)].map(unit_vector), turn }
    }

    /// The rotated longitude and latitude of a true one.
    pub(super) fn rotate(&self, degrees: (f64, f64)) -> (f64, f64) {
        let (lon, lat) = to_degrees(self.in_frame(unit_vector(degrees)));
        (lon + self.turn, lat)
    }

    /// The true longitude and latitude of a rotated one.
    pub(super) fn unrotate(&self, (lon, lat): (f64, f64)) -> (f64, f64) {
        to_degrees(self.on_globe(unit_vector((lon - self.turn, lat))))
    }

    /// A vector's components along the rotated axes.
    pub(super) fn in_frame(&self, [x, y, z]: [f64; 3]) -> [f64; 3] {
        self.axes.map(|axis| axis[0] * x + axis[1] * y + axis[2] * z)
    }

    /// The inverse of [`Self::in_frame`].
    pub(super) fn on_globe(&self, [x, y, z]: [f64; 3]) -> [f64; 3] {
        let [a, b, c] = self.axes;
        [0, 1, 2].map(|part| a[part] * x + b[part] * y + c[part] * z)
    }
}

pub(super) fn unit_vector((lon, lat): (f64, f64)) -> [f64; 3] {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) =
        (lon.to_radians().sin_cos(), lat.to_radians().sin_cos());
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The longitude and latitude towards which a vector of any length points.
pub(super) fn to_degrees([x, y, z]: [f64; 3]) -> (f64, f64) {
    (y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees())
}
