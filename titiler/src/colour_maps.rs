//! The named colour maps, as tables and as bars.

use std::collections::BTreeMap;

use serde::Serialize;
use tilery_decode::{Description, SampleType};
use tilery_engine::served_size;
use tilery_render::{ColourMap, RasterBuffer, RasterShape};
use utoipa::ToSchema;

use crate::Titiler;
use crate::format::{FileType, Writer};
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::named_map;

/// The default length and thickness of a colour bar, in pixels.
const BAR: [u64; 2] = [256, 20];

/// The red, green, blue and alpha of each level from 0 to 255.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = ColorMap)]
pub struct ColourTable(BTreeMap<u8, [u8; 4]>);

impl ColourTable {
    /// The table of the colour map with a name.
    pub fn named(name: &str) -> Result<Self, RequestError> {
        let map = named_map(Param::in_path("colorMapId", name))?;
        Ok(Self((0..=u8::MAX).map(|level| (level, map.at(level.into()))).collect()))
    }
}

/// Every name, reversed maps included.
pub fn colour_map_names() -> impl Iterator<Item = String> {
    ColourMap::names().flat_map(|name| [name.into(), format!("{name}_r")])
}

impl Titiler {
    /// A colour map as an image, with its format, if `f` asks for one.
    pub async fn colour_bar(
        &self,
        name: &str,
        params: &QueryParams<'_>,
    ) -> Result<Option<(Vec<u8>, FileType)>, RequestError> {
        let Some(format) = params.last("f").filter(|param| !matches!(param.text, "json" | "html"))
        else {
            return params.check_json().map(|()| None);
        };
        let (map, file_type) =
            (named_map(Param::in_path("colorMapId", name))?, FileType::read(format)?);
        let orientation =
            params.get("orientation", |param| param.choice(&["horizontal", "vertical"], &[]))?;
        let along = usize::from(orientation == Some("vertical"));
        let width = params.get("width", Param::positive)?.unwrap_or(BAR[along]);
        let height = params.get("height", Param::positive)?.unwrap_or(BAR[1 - along]);
        let size = served_size([width, height], self.engine.limits())?;
        let draw = move || {
            let mut image = RasterBuffer::new(RasterShape::new(size, 3, SampleType::U8));
            let (values, alpha) = image.parts_mut::<u8>();
            alpha.fill(255);
            for (index, pixel) in (0..).zip(values.chunks_exact_mut(3)) {
                let (at, length) = [(index % width, width), (index / width, height)][along];
                pixel.copy_from_slice(&map.at(((2 * at + 1) * 128 / length) as usize)[..3]);
            }
            Writer { file_type, has_mask: true, cutline: None }.write_file(
                image,
                false,
                Description::default(),
            )
        };
        Ok(Some((self.engine.services().scheduler().encode(draw).await??, file_type)))
    }
}
