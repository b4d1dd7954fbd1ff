//! Composites an image over one colour, as WMS asks for a map that is not transparent.

use tilery_decode::SampleType;
use tilery_render::{BlendLayer, Combine, Plan, RasterBuffer, RasterShape};

/// An image of one opaque colour, or a transparent one.
pub(crate) fn solid_image(size: (u32, u32), colour: Option<[u8; 3]>) -> RasterBuffer {
    let mut image = RasterBuffer::new(RasterShape::new(size, 3, SampleType::U8));
    let (values, alpha) = image.parts_mut::<u8>();
    values.as_chunks_mut::<3>().0.fill(colour.unwrap_or_default());
    alpha.fill(if colour.is_some() { 255 } else { 0 });
    image
}

/// The plan of an image of colours, composited over a background if there is one.
pub(super) fn over_colour(plan: Plan, background: Option<[u8; 3]>) -> Plan {
    if background.is_none() || plan.is_opaque() {
        return plan;
    }
    let (output, below) = (plan.output.clone(), solid_image(plan.last_shape().size(), background));
    let layers = Combine::Colours(vec![BlendLayer::of(0), BlendLayer::of(1)]);
    Plan { output, ..Plan::of_parts(vec![Plan::of_pixels(below), plan], layers) }
}
