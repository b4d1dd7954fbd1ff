//! Agreement with points that PROJ computed, and robustness against damaged copies of the same
//! definitions. `tools/make_reference.py` wrote them, with PROJ 9.5.1 and GDAL 3.10.3.

use serde::Deserialize;
use tilery_geo::{Affine, Crs, GeoError, GeoKeys, Placement, Transformer};

const METRES_PER_DEGREE: f64 = 111_320.0;
const TOLERANCE_METRES: f64 = 0.02;

#[derive(Debug, Clone, Deserialize)]
struct Case {
    text: Option<String>,
    keys: Option<(Vec<u16>, Vec<f64>, String)>,
    place: (f64, f64),
    point: (f64, f64),
}

impl Case {
    fn read(&self) -> Result<Option<Crs>, GeoError> {
        match self.keys.clone() {
            Some((directory, doubles, ascii)) => {
                Crs::from_geokeys(&GeoKeys { directory, doubles, ascii })
            }
            None => Crs::parse(self.text.as_deref().unwrap_or("")).map(Some),
        }
    }
}

fn cases() -> impl Iterator<Item = (Case, Crs)> {
    include_str!("data/reference.jsonl").lines().map(|line| {
        let case: Case = serde_json::from_str(line).expect(line);
        let crs = case.read().expect(line).expect(line);
        (case, crs)
    })
}

fn distance(actual: Option<(f64, f64)>, expected: (f64, f64)) -> f64 {
    actual.map_or(f64::INFINITY, |(x, y)| (x - expected.0).hypot(y - expected.1))
}

#[test]
fn points_agree_with_proj_in_both_directions() {
    let mut wrong = Vec::new();
    for (case, crs) in cases() {
        let forward = Transformer::new(&Crs::wgs84(), &crs).apply(case.place.0, case.place.1);
        let back = Transformer::new(&crs, &Crs::wgs84()).apply(case.point.0, case.point.1);
        let unit = if crs.is_geographic() { METRES_PER_DEGREE } else { 1.0 };
        let misses =
            [distance(forward, case.point) * unit, distance(back, case.place) * METRES_PER_DEGREE];
        if misses.iter().any(|&miss| miss > TOLERANCE_METRES) {
            wrong.push(format!("{misses:?} m: {case:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn what_is_written_reads_back_as_the_same_crs() {
    for (_, crs) in cases() {
        assert_eq!(Crs::parse(crs.definition()).as_ref(), Ok(&crs));
        assert!(!crs.to_geokeys().pixel_is_point());
        assert_eq!(Crs::from_geokeys(&crs.to_geokeys()), Ok(Some(crs)));
    }
}

/// Marsaglia's xorshift, so that every run damages the same bytes.
struct Xorshift(u64);

impl Xorshift {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit.max(1) as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn overwrite<T: Copy>(&mut self, values: &mut [T], choices: &[T]) {
        if let Some(value) = values.get_mut(self.below(values.len())) {
            *value = self.pick(choices);
        }
    }

    fn garble(&mut self, text: &mut String) {
        let start = text.floor_char_boundary(self.below(text.len()));
        let end = text.ceil_char_boundary(start + self.below(6));
        let debris = ["", "[", "]", "\"", ",", "é", "0", "90", "-", "e300", "NaN", " +", "="];
        text.replace_range(start..end, self.pick(&debris));
    }

    fn damage(&mut self, case: &mut Case) {
        if let Some(text) = &mut case.text {
            self.garble(text);
        }
        if let Some((directory, doubles, ascii)) = &mut case.keys {
            match self.below(4) {
                0 => self.overwrite(directory, &[0, 1, 3, 9, 4326, 32767, 34736, 34737, 65535]),
                1 => self.overwrite(doubles, &[0.0, -30.0, 90.0, -90.0, 1e-300, 1e300, f64::NAN]),
                2 => directory.truncate(self.below(2 * directory.len())),
                _ => self.garble(ascii),
            }
        }
    }
}

#[test]
fn damaged_definitions_are_refused_or_give_finite_answers() {
    let mut random = Xorshift(0x9E37_79B9_7F4A_7C15);
    for (valid, _) in cases() {
        for _ in 0..100 {
            let mut case = valid.clone();
            for _ in 0..=random.below(2) {
                random.damage(&mut case);
            }
            let Ok(Some(crs)) = case.read() else { continue };
            assert_eq!(Crs::from_geokeys(&crs.to_geokeys()), Ok(Some(crs.clone())), "{case:?}");
            let size = random.pick(&[1e-9, 1.0, 1e3, 1e6, 1e100]);
            let (c, f) = case.point;
            let transform = Affine { a: size, b: 0.0, c, d: 0.0, e: -size, f };
            let Ok(placement) = Placement::new(crs, transform, 100, 100) else { continue };
            let degrees = placement.degrees();
            assert!(-90.0 <= degrees.south && degrees.south < degrees.north, "{case:?}");
            assert!(degrees.north <= 90.0 && degrees.west.abs().max(degrees.east.abs()) <= 180.0);
            let pixel = placement.view(&Crs::web_mercator()).pixel(2.5e6, 5.3e6);
            assert!(pixel.is_none_or(|(col, row)| (col + row).is_finite()), "{case:?}");
        }
    }
}
