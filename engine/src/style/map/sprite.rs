//! Sprites: a PNG of icons and patterns, with a JSON index of where each one lies.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tilery_label::IconImage;
use tilery_render::Rgba;

/// The limit on the pixels of a sprite's PNG, and on those of all its images together.
const MAX_PIXELS: usize = 4096 * 4096;
/// A sprite remembers up to this many names that it lacks, each cut to this many bytes.
const MAX_MISSING: usize = 100;
const MAX_NAME_BYTES: usize = 100;

/// The images of a style, by name.
#[derive(Debug, Default)]
pub(crate) struct Sprite {
    images: foldhash::HashMap<String, SpriteImage>,
    pixel_count: usize,
    /// The names that were asked for in vain. Those that come from fields show only as features are drawn.
    missing: Mutex<BTreeSet<String>>,
}

/// One icon or pattern.
#[derive(Debug)]
pub(crate) struct SpriteImage {
    pub(super) icon: Arc<IconImage>,
    pub(crate) size: (u32, u32),
    /// Row after row, not premultiplied.
    pub(crate) pixels: Vec<Rgba>,
    /// The image's pixels along one CSS pixel.
    pub(crate) pixel_ratio: f32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    x: u32,
    y: u32,
    width: u32,
    height: u32,
    pixel_ratio: Option<f32>,
    #[serde(default)]
    sdf: bool,
}

impl Sprite {
    /// An image. A name that has none is remembered, unless it is empty, which stands for no image.
    pub(crate) fn get(&self, name: &str) -> Option<&SpriteImage> {
        let image = self.images.get(name);
        if image.is_none() && !name.is_empty() {
            let (name, mut missing) =
                (&name[..name.floor_char_boundary(MAX_NAME_BYTES)], self.missing.lock());
            if missing.len() < MAX_MISSING && !missing.contains(name) {
                missing.insert(name.into());
            }
        }
        image
    }

    /// The names for which [`Self::get`] has found no image.
    pub(crate) fn missing(&self) -> BTreeSet<String> {
        self.missing.lock().clone()
    }

    /// Adds the images of one sheet, with `prefix` before their names.
    pub(crate) fn add_sheet(
        &mut self,
        prefix: &str,
        index: &[u8],
        png: &[u8],
    ) -> Result<(), String> {
        let index = tilery_config::decode_utf8(index)?;
        let entries: BTreeMap<String, Entry> = serde_json::from_str(&index)
            .map_err(|error| format!("its JSON is not an index of images: {error}"))?;
        let ((columns, rows), sheet) =
            decode(png).map_err(|error| format!("its PNG cannot be read: {error}"))?;
        for (name, Entry { x, y, width, height, pixel_ratio, sdf }) in entries {
            let fits =
                |start: u32, length, side| start.checked_add(length).is_some_and(|end| end <= side);
            let pixel_ratio = pixel_ratio.unwrap_or(1.0);
            if !fits(x, width, columns) || !fits(y, height, rows) {
                return Err(format!(
                    "\"{name}\" lies outside its PNG of {columns} x {rows} pixels"
                ));
            } else if !(0.1..=16.0).contains(&pixel_ratio) {
                return Err(format!("the pixelRatio of \"{name}\" is not from 0.1 to 16"));
            } else if width == 0 || height == 0 {
                continue;
            }
            self.pixel_count += width as usize * height as usize;
            if self.pixel_count > MAX_PIXELS {
                return Err(format!("its images have over {MAX_PIXELS} pixels together"));
            }
            let lines = sheet.chunks(columns as usize).skip(y as usize).take(height as usize);
            let pixels: Vec<_> =
                lines.flat_map(|line| &line[x as usize..][..width as usize]).copied().collect();
            let size = (width, height);
            let icon = Arc::new(IconImage::new(size, pixels.concat(), pixel_ratio, sdf));
            self.images
                .insert(format!("{prefix}{name}"), SpriteImage { icon, size, pixels, pixel_ratio });
        }
        Ok(())
    }
}

/// A PNG's width and height, and its pixels.
type Sheet = ((u32, u32), Vec<Rgba>);

fn decode(file: &[u8]) -> Result<Sheet, Box<dyn std::error::Error>> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let (width, height) = reader.info().size();
    if width as usize * height as usize > MAX_PIXELS {
        return Err(
            format!("it has {width} x {height} pixels, and the limit is {MAX_PIXELS}").into()
        );
    }
    let channels = reader.output_color_type().0.samples();
    let mut samples = vec![0; width as usize * height as usize * channels];
    reader.next_frame(&mut samples)?;
    let pixel = |samples: &[u8]| match *samples {
        [red, green, blue, alpha] => [red, green, blue, alpha],
        [red, green, blue] => [red, green, blue, 255],
        _ => [samples[0], samples[0], samples[0], samples.get(1).copied().unwrap_or(255)],
    };
    Ok(((width, height), samples.chunks(channels).map(pixel).collect()))
}
