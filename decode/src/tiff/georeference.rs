//! What a TIFF's own tags say about where it lies.

use tilery_geo::{Affine, GeoKeys};

use super::{Tags, tag};
use crate::DecodeError;

pub(crate) struct Georeference {
    pub(crate) keys: GeoKeys,
    /// From the outer corner of the first pixel.
    pub(crate) transform: Option<Affine>,
    pub(crate) tie_points: usize,
}

impl Georeference {
    pub(crate) fn read(tags: &mut Tags<'_>) -> Result<Self, DecodeError> {
        let keys = GeoKeys {
            directory: tags
                .integers(tag::GEO_KEYS)?
                .into_iter()
                .map(|value| value as u16)
                .collect(),
            doubles: tags.floats(tag::GEO_DOUBLES)?,
            ascii: tags.text(tag::GEO_ASCII)?,
        };
        let (scale, ties) = (tags.floats(tag::PIXEL_SCALE)?, tags.floats(tag::TIE_POINTS)?);
        let mut transform = match (&scale[..], &ties[..], &tags.floats(tag::TRANSFORMATION)?[..]) {
            (&[across, down, ..], &[column, row, _, x, y, ..], _)
                if across != 0.0 && down != 0.0 =>
            {
                // GDAL reads a negative height as a writer's slip, not as south-up, and files rely on it.
                let e = -down.abs();
                Some(Affine {
                    a: across,
                    b: 0.0,
                    c: x - column * across,
                    d: 0.0,
                    e,
                    f: y - row * e,
                })
            }
            (_, _, &[a, b, _, c, d, e, _, f, ..]) => Some(Affine { a, b, c, d, e, f }),
            _ => None,
        };
        if let Some(transform) = transform.as_mut().filter(|_| keys.pixel_is_point()) {
            (transform.c, transform.f) = transform.apply(-0.5, -0.5);
        }
        Ok(Self { keys, transform, tie_points: ties.len() / 6 })
    }
}
