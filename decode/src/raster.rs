//! A GeoTIFF as a whole: its levels, its bands and its place on Earth.

use std::sync::Arc;

use tilery_config::Limits;
use tilery_geo::{Crs, Placement};

use crate::sidecar::{Overrides, Sidecars, paths_beside};
use crate::tiff::{Georeference, TiffFile};
use crate::{Bands, BlockImage, DecodeError, Missing, Role, SampleType, Source, units};

/// How to open a raster.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The coordinate system of a file that has no usable one.
    pub crs: Option<Crs>,
    /// Whether to read `.ovr`, `.msk`, `.tfw`, `.prj`, `.aux.xml` and `.vat.dbf` files beside it.
    pub sidecars: bool,
    /// What it may ask for.
    pub limits: Limits,
}

/// The image at one resolution.
#[derive(Clone, Debug)]
pub struct Level {
    /// The samples.
    pub image: Arc<BlockImage>,
    /// One band of the same size, zero where there is no data.
    pub mask: Option<Arc<BlockImage>>,
    /// Full-resolution pixels in one of this level's, across and down.
    pub reduction: (f64, f64),
    /// Whether it is an overview that the file lacks.
    pub is_built: bool,
}

impl Level {
    /// The width and height of `full` in this level's pixels. The last column and row of an
    /// overview that we built may reach beyond them.
    pub fn extent(&self, full: &BlockImage) -> [f64; 2] {
        [
            (f64::from(full.width) / self.reduction.0).min(self.image.width.into()),
            (f64::from(full.height) / self.reduction.1).min(self.image.height.into()),
        ]
    }

    /// The image and its mask.
    pub fn images(&self) -> impl Iterator<Item = &Arc<BlockImage>> {
        std::iter::once(&self.image).chain(&self.mask)
    }
}

/// A parsed GeoTIFF. Parsing reads no blocks.
#[derive(Clone, Debug)]
pub struct Raster {
    /// Full resolution first, then ever coarser.
    pub levels: Vec<Level>,
    /// What the bands mean.
    pub bands: Bands,
    /// Where it lies.
    pub placement: Placement,
    /// Bits of a sample in the file itself; levels that we build store whole bytes.
    pub bits: u32,
    /// Those that it was opened under.
    pub limits: Limits,
    sources: Vec<Arc<Source>>,
    takes_sidecars: bool,
}

impl Raster {
    /// Reads a file's headers.
    pub fn open(source: &Arc<Source>, options: &OpenOptions) -> Result<Self, DecodeError> {
        let sidecars =
            if options.sidecars { Sidecars::beside(source)? } else { Sidecars::default() };
        let limits = options.limits;
        let mut file = TiffFile::open(source, &limits)?;
        let mut images = file.images()?;
        let full = &images[0].1;
        let bits = full.bits;
        let mut bands = Bands::read(&mut file.first_tags(), full)?;
        let overrides = sidecars.apply_auxiliary(&mut bands)?;
        sidecars.apply_attribute_table(&mut bands)?;
        let georeference = Georeference::read(&mut file.first_tags())?;
        bands.conclude(vertical_unit(&georeference, &sidecars, &overrides));
        let placement = place(&georeference, &sidecars, overrides, options, full)?;
        for (sidecar, role) in [(&sidecars.overviews, Role::Overview), (&sidecars.mask, Role::Mask)]
        {
            if let Some(sidecar) = sidecar {
                let found = match TiffFile::open(sidecar, &limits)
                    .and_then(|mut file| file.images())
                {
                    Ok(found) => found,
                    // Overviews can be built again, but without its mask the image would be wrong.
                    Err(error) if role == Role::Overview => {
                        tracing::warn!(file = %sidecar.path().display(), "these overviews are ignored: {error}");
                        continue;
                    }
                    Err(error) => {
                        return Err(DecodeError::Damaged(format!(
                            "the .msk file beside it is unusable ({error})"
                        )));
                    }
                };
                images.extend(
                    found
                        .into_iter()
                        .map(|(own, image)| (if own.is_mask() { own } else { role }, image)),
                );
            }
        }
        let sources: Vec<_> = std::iter::once(source).chain(sidecars.all()).cloned().collect();
        sources.iter().try_for_each(|source| source.check())?;
        let (levels, takes_sidecars) = (assemble(images, &bands), options.sidecars);
        Ok(Self { levels, bands, placement, bits, limits, sources, takes_sidecars })
    }

    /// The full-resolution image.
    pub fn full(&self) -> &Arc<BlockImage> {
        &self.levels[0].image
    }

    /// The type of its samples.
    pub fn sample(&self) -> SampleType {
        self.full().sample
    }

    /// Each band's entry in [`Bands::nodata_values`], at the precision of the samples.
    pub fn nodata_values(&self) -> impl Iterator<Item = f64> {
        let stored = |&value: &f64| match self.sample() {
            SampleType::F64 => value,
            SampleType::F32 => f64::from(value as f32),
            _ => value.trunc(),
        };
        self.bands.nodata_values.iter().map(stored)
    }

    /// The file that it was opened from.
    pub fn source(&self) -> &Arc<Source> {
        &self.sources[0]
    }

    /// Every image of every level, coarsest first.
    pub fn images(&self) -> impl Iterator<Item = &Arc<BlockImage>> {
        self.levels.iter().rev().flat_map(Level::images)
    }

    /// A hash of the paths, sizes and times of the files that were read.
    pub fn file_identity(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        self.sources.iter().for_each(|source| source.identify(&mut hasher));
        hasher.finalize()
    }

    /// Whether any file that was read has since changed, or a new one lies beside it.
    pub fn has_changed(&self) -> bool {
        let beside = || paths_beside(self.source().path()).iter().flatten().count();
        self.sources.iter().any(|source| source.has_changed())
            || (self.takes_sidecars && beside() != self.sources.len() - 1)
    }
}

/// The unit of heights that the first CRS to have a vertical part gives.
fn vertical_unit(
    tags: &Georeference,
    sidecars: &Sidecars,
    overrides: &Overrides,
) -> Option<&'static str> {
    (overrides.crs.as_deref().and_then(units::vertical_unit))
        .or_else(|| units::vertical_unit_of_keys(&tags.keys))
        .or_else(|| units::vertical_unit(&sidecars.projection().ok()??))
}

fn place(
    own: &Georeference,
    sidecars: &Sidecars,
    overrides: Overrides,
    options: &OpenOptions,
    full: &BlockImage,
) -> Result<Placement, DecodeError> {
    let transform = match overrides.transform.or(own.transform) {
        Some(transform) => transform,
        None => sidecars.world_transform()?.ok_or_else(|| {
            DecodeError::NotGeoreferenced(match own.tie_points {
                0 | 1 => "it has no pixel scale and tie point, and no transformation matrix".into(),
                count => format!(
                    "it has {count} ground control points but no affine transform; warp it first"
                ),
            })
        })?,
    };
    let declared = match (overrides.crs, Crs::from_geokeys(&own.keys)) {
        (Some(text), _) => Crs::parse(&text).map(Some),
        (None, Ok(Some(crs))) => Ok(Some(crs)),
        (None, lacking) => {
            sidecars.projection()?.map_or(lacking, |text| Crs::parse(&text).map(Some))
        }
    };
    let crs = match (declared, &options.crs) {
        (Ok(Some(crs)), _) => crs,
        (_, Some(supplied)) => supplied.clone(),
        (Err(error), None) => return Err(error.into()),
        (Ok(None), None) => return Err(DecodeError::MissingCrs),
    };
    Ok(Placement::new(crs, transform, full.width, full.height)?)
}

/// Pairs images with their masks, and keeps the overviews that can stand in for the full image.
pub(crate) fn assemble(images: Vec<(Role, BlockImage)>, bands: &Bands) -> Vec<Level> {
    let (mut pictures, mut masks) = (Vec::new(), Vec::new());
    for (role, mut image) in images {
        if role.is_mask() && !pictures.is_empty() {
            masks.extend(
                (image.bands == 1 && image.sample == SampleType::U8).then(|| Arc::new(image)),
            );
        } else {
            image.fill =
                bands.nodata.map_or(0, |nodata| Missing::new(image.sample, Some(nodata)).fill);
            pictures.push(Arc::new(image));
        }
    }
    pictures[1..].sort_by_key(|image| std::cmp::Reverse((image.width, image.height)));
    pictures.dedup_by_key(|image| (image.width, image.height));
    let full = Arc::clone(&pictures[0]);
    let mask_of = |image: &BlockImage| {
        masks.iter().find(|mask| (mask.width, mask.height) == (image.width, image.height)).cloned()
    };
    let masked = mask_of(&full).is_some();
    pictures
        .into_iter()
        .filter(|image| (image.bands, image.sample) == (full.bands, full.sample))
        .filter(|image| image.width <= full.width && image.height <= full.height)
        .map(|image| Level {
            mask: mask_of(&image).filter(|_| masked),
            is_built: false,
            reduction: (
                f64::from(full.width) / f64::from(image.width),
                f64::from(full.height) / f64::from(image.height),
            ),
            image,
        })
        .filter(|level| level.mask.is_some() == masked)
        .collect()
}
