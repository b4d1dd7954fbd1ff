//! Combines several images of one size: compositing, masking and band stacking. `combine.cu` is the
//! twin.

use tilery_buffer::{DeviceRasterBuffer, pack_triples, unpack_triples, vectorised};
use tilery_decode::SampleType;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::{RasterBuffer, RasterShape};

/// The pixels that the CPU takes through all blend layers at a time.
const CHUNK: usize = 256;
const BYTE: f32 = 1.0 / 255.0;

/// A blend mode: how a layer's colour combines with the backdrop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blend {
    /// Source over: the layer covers the backdrop.
    #[default]
    Normal,
    /// The layer darkens the backdrop.
    Multiply,
    /// The layer lightens the backdrop.
    Screen,
    /// Porter-Duff plus, for a layer that covers another part of the pixel than the backdrop.
    Plus,
}

impl Blend {
    /// The modes that a request may name.
    pub const NAMED: [Self; 3] = [Self::Normal, Self::Multiply, Self::Screen];

    /// The name in requests.
    pub fn name(self) -> &'static str {
        ["normal", "multiply", "screen", "beside"][self as usize]
    }

    /// How far the backdrop's alpha hides the layer, how far the layer's hides the backdrop, and
    /// the weight of their product.
    fn weights(self) -> [f32; 3] {
        [[0.0, 1.0, 0.0], [1.0, 1.0, 1.0], [0.0, 0.0, -1.0], [0.0; 3]][self as usize]
    }
}

/// One image of one or three bands of bytes, composited over the layers before it.
#[derive(Clone, Debug)]
pub struct BlendLayer {
    /// The index of the part that holds the image.
    pub part: usize,
    /// The blend mode.
    pub blend: Blend,
    /// The opacity, from 0 to 1.
    pub opacity: f32,
    /// A part whose alpha masks the layer.
    pub inside: Option<usize>,
    /// A part whose inverted alpha masks the layer.
    pub outside: Option<usize>,
}

impl BlendLayer {
    /// An opaque, unmasked layer with normal blending.
    pub fn of(part: usize) -> Self {
        Self { part, blend: Blend::Normal, opacity: 1.0, inside: None, outside: None }
    }
}

/// How the parts of a plan become one image.
#[derive(Clone, Debug)]
pub enum Combine {
    /// Composites layers, from the bottom up.
    Colours(Vec<BlendLayer>),
    /// The first part, masked by where the second has data.
    Masked {
        /// Whether to keep the pixels where the second part has no data instead.
        outside: bool,
    },
    /// Stacks the first band of each part, as `f64` with NaN for nodata.
    Bands,
}

impl Combine {
    pub(crate) fn shape(&self, first: &RasterShape, parts: usize) -> RasterShape {
        match self {
            Self::Colours(_) => RasterShape::new(first.size(), 3, SampleType::U8),
            Self::Masked { .. } => *first,
            Self::Bands => RasterShape::new(first.size(), parts as u32, SampleType::F64),
        }
    }

    pub(crate) fn run(&self, parts: &[RasterBuffer], to: &mut RasterBuffer) {
        match self {
            Self::Colours(blend_layers) => vectorised(
                #[inline(always)]
                || composite(blend_layers, parts, to),
            ),
            Self::Masked { outside } => mask(&parts[0], parts[1].alpha(), *outside, to),
            Self::Bands => {
                let mut values = vec![0.0; to.shape().pixels()];
                to.parts_mut::<f64>().1.fill(255);
                for (band, part) in parts.iter().enumerate() {
                    part.load_visible(0, 0, &mut values);
                    to.store(0, band, &values);
                }
            }
        }
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<CombineJob>,
        batch: &mut Batch<'_>,
        (parts, out): (&[DeviceRasterBuffer], DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let alpha = |part: Option<usize>| part.map_or(DevicePtr::NULL, |part| parts[part].alpha);
        let on_device = |blend_layer: &BlendLayer| DeviceBlendLayer {
            image: parts[blend_layer.part],
            inside: alpha(blend_layer.inside),
            outside: alpha(blend_layer.outside),
            weights: blend_layer.blend.weights(),
            opacity: blend_layer.opacity,
        };
        let (kind, blend_layers): (_, Vec<_>) = match self {
            Self::Colours(blend_layers) => (0, blend_layers.iter().map(on_device).collect()),
            Self::Masked { outside: false } => {
                (1, vec![on_device(&BlendLayer { inside: Some(1), ..BlendLayer::of(0) })])
            }
            Self::Masked { outside: true } => {
                (1, vec![on_device(&BlendLayer { outside: Some(1), ..BlendLayer::of(0) })])
            }
            Self::Bands => {
                (2, (0..parts.len()).map(|part| on_device(&BlendLayer::of(part))).collect())
            }
        };
        let job = CombineJob {
            out,
            blend_layers: batch.send(&blend_layers)?,
            count: blend_layers.len() as u32,
            kind,
        };
        jobs.push(batch, job)
    }
}

fn mask(from: &RasterBuffer, mask: &[u8], outside: bool, to: &mut RasterBuffer) {
    let (shape, fill) = (from.shape(), from.shape().missing.fill.to_le_bytes());
    let (values, alpha) = to.parts_mut::<u8>();
    values.copy_from_slice(from.values());
    alpha.copy_from_slice(from.alpha());
    for ((pixel, alpha), &mask) in values.chunks_exact_mut(shape.pixel_bytes()).zip(alpha).zip(mask)
    {
        if (mask != 0) == outside {
            *alpha = 0;
            pixel
                .chunks_exact_mut(shape.sample.bytes())
                .for_each(|sample| sample.copy_from_slice(&fill[..sample.len()]));
        }
    }
}

#[inline(always)]
fn composite(blend_layers: &[BlendLayer], parts: &[RasterBuffer], to: &mut RasterBuffer) {
    let (out, out_alpha) = to.parts_mut::<u8>();
    let chunks = out.as_chunks_mut::<3>().0.chunks_mut(CHUNK).zip(out_alpha.chunks_mut(CHUNK));
    for (index, (out, out_alpha)) in chunks.enumerate() {
        let pixels = index * CHUNK..index * CHUNK + out.len();
        // Premultiplied red, green and blue, and alpha.
        let (mut below, mut words) = ([[0.0; CHUNK]; 4], [0; CHUNK]);
        for blend_layer in blend_layers {
            let (part, mut alpha) = (&parts[blend_layer.part], [blend_layer.opacity; CHUNK]);
            for (plane, flip) in
                [(Some(blend_layer.part), 0), (blend_layer.inside, 0), (blend_layer.outside, 255)]
            {
                let mask = plane.map_or(&[][..], |plane| &parts[plane].alpha()[pixels.clone()]);
                alpha
                    .iter_mut()
                    .zip(mask)
                    .for_each(|(alpha, fraction)| *alpha *= f32::from(fraction ^ flip) * BYTE);
            }
            let values = part.values::<u8>();
            if part.shape().bands == 1 {
                for (word, &grey) in words.iter_mut().zip(&values[pixels.clone()]) {
                    *word = u32::from(grey) * 0x01_0101;
                }
            } else {
                unpack_triples(&values.as_chunks().0[pixels.clone()], &mut words);
            }
            let [hides_source, hides_below, product] = blend_layer.blend.weights();
            for at in 0..CHUNK {
                let (keeps_source, keeps_below) =
                    (1.0 - hides_source * below[3][at], 1.0 - hides_below * alpha[at]);
                let mix = |source: f32, backdrop: f32| {
                    source * keeps_source + backdrop * keeps_below + product * source * backdrop
                };
                for (channel, below) in below[..3].iter_mut().enumerate() {
                    let level = f32::from((words[at] >> (8 * channel)) as u8);
                    below[at] = mix(alpha[at] * (level * BYTE), below[at]);
                }
                below[3][at] = mix(alpha[at], below[3][at]);
            }
        }
        for (at, word) in words.iter_mut().enumerate() {
            let level = |channel: usize| byte(below[channel][at] / below[3][at]) << (8 * channel);
            let (colour, alpha) = (level(0) | level(1) | level(2), byte(below[3][at]));
            *word = if alpha == 0 { 0 } else { colour | alpha << 24 };
        }
        pack_triples(&words, out);
        for (alpha, word) in out_alpha.iter_mut().zip(&words) {
            *alpha = (word >> 24) as u8;
        }
    }
}

#[inline(always)]
fn byte(fraction: f32) -> u32 {
    let level = fraction * 255.0 + 0.5;
    let level = if level > 0.0 { level } else { 0.0 };
    let level = if level < 255.0 { level } else { 255.0 };
    // SAFETY: `level` is from 0 to 255, never NaN. The checked cast does not vectorise.
    unsafe { level.to_int_unchecked::<i32>() as u32 }
}

shared_struct! {
    struct DeviceBlendLayer {
        image: DeviceRasterBuffer,
        inside: DevicePtr,
        outside: DevicePtr,
        weights: [f32; 3],
        opacity: f32,
    }
}

shared_struct! {
    pub(crate) struct CombineJob {
        out: DeviceRasterBuffer,
        blend_layers: DevicePtr,
        count: u32,
        kind: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "combine",
    source: include_str!("combine.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[DeviceBlendLayer::layout_checks, CombineJob::layout_checks],
};
