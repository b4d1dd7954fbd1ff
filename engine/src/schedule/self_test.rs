//! Renders a known raster and a known polygon, to check the back ends at start-up.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tilery_config::{InflateChoice, Settings};
use tilery_decode::{Description, Missing, OpenOptions, Raster, SampleType, Source, Supply};
use tilery_geo::{Affine, Bounds, Crs};
use tilery_gpu::Device;
use tilery_rasterize::{Burn, Geometry, Merge, Method, RasterGrid};
use tilery_render::{
    Output, Plan, RasterBuffer, RasterShape, Reading, Rendered, Target, Warp, WarpSource,
    encode_cog, render_on_cpu,
};
use tilery_vector::{GeometryType, PathKind, Shapes};

use super::gpu::{Gpu, MIN_MEMORY};
use crate::metrics::Metrics;
use crate::threads::Pools;

const SIDE: u32 = 256;
const BOUNDS: Bounds = Bounds { west: 0.0, south: 0.0, east: 2560.0, north: 2560.0 };

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What the self-test measured on the GPU.
#[derive(Debug)]
pub struct GpuMeasures {
    /// The time of a single tile whose blocks are cached.
    pub lone_tile: Duration,
    /// Under `--gpu-inflate auto`, whether nvCOMP decoded a Deflate block sooner than our kernel.
    pub nvcomp_inflates_faster: bool,
    /// The device, whose context is cheaper to keep than to make again.
    pub device: Arc<Device>,
}

/// Checks the CPU and, if `with_gpu`, the GPU too.
pub fn self_test(settings: &Settings, with_gpu: bool) -> Result<Option<GpuMeasures>, Failure> {
    // Separate metrics and caches keep the test out of the server's.
    let settings = Settings { gpu_memory: Some(MIN_MEMORY), threads: 1, ..settings.clone() };
    let metrics = Metrics::new()?;
    let pools = Pools::new(&settings, &metrics)?;
    let gpu = with_gpu.then(|| Gpu::open(&settings, &metrics, &pools)).transpose()?;
    let (scene, mut file) = (scene(), tempfile::NamedTempFile::new()?);
    let (crs, transform) = (Crs::web_mercator(), Affine::north_up(BOUNDS, SIDE, SIDE));
    let georeference = Some((transform, crs.to_geokeys()));
    let description = Description { georeference, rgb: true, ..Description::default() };
    file.write_all(&encode_cog(&description, &[&scene]))?;
    let raster = Raster::open(&Source::new(file.path())?, &OpenOptions::default())?;
    let reading = Reading::new(vec![0, 1, 2], Missing::new(SampleType::U8, None));
    let (view, mut blocks) = (&raster.placement.view(&crs), Vec::new());
    let source = WarpSource { raster: &raster, view, reading: &reading, has_neighbours: false };
    let target = Target { transform, corner: (0, 0), size: (SIDE, SIDE), period: None };
    let warp = Warp::plan(&source, &target, &mut blocks);
    let mut plan = Plan::of_warp(warp.ok_or("the test scene was not found")?, blocks);
    let decoded = pools.blocks.get_all(&plan.blocks)?;
    let is_scene =
        |rendered: &Rendered| matches!(rendered, Rendered::Pixels(buffer) if *buffer == scene);
    if !is_scene(&render_on_cpu(&plan, |_| Ok(decoded.clone()), |_, _| {})?) {
        return Err("the CPU drew the test scene wrongly".into());
    }
    if !is_triangle(&render_on_cpu(&triangle(), |_| Ok(Vec::new()), |_, _| {})?) {
        return Err("the CPU burned the test shape wrongly".into());
    }
    let Some((gpu, mut lanes)) = gpu else { return Ok(None) };
    let supply = |(block, decoded)| {
        if gpu.decoder.can_decode(block) { Supply::Stored } else { Supply::Decoded(decoded) }
    };
    let supplies: Vec<_> = plan.blocks.iter().zip(decoded).map(supply).collect();
    let mut render = |plan: &Plan| -> Result<_, Failure> {
        let started = Instant::now();
        let batch = [(plan, &supplies[..plan.blocks.len()])];
        let results = gpu.renderer.render(&mut lanes[0], &gpu.decoder, batch)?.results;
        let rendered = results.into_iter().flatten().next();
        Ok((rendered.ok_or("the GPU did not draw the test scene")?, started.elapsed()))
    };
    let mut time_decoding = |prefers_nvcomp| -> Result<_, Failure> {
        gpu.decoder.prefer_nvcomp(prefers_nvcomp);
        // A kernel's first launch also loads it.
        let mut fastest = Duration::MAX;
        for _ in 0..2 {
            gpu.decoder.forget(&raster);
            let (rendered, time) = render(&plan)?;
            if !is_scene(&rendered) {
                return Err("the GPU drew the test scene wrongly".into());
            }
            fastest = fastest.min(time);
        }
        Ok(fastest)
    };
    let time = time_decoding(false)?;
    let nvcomp_inflates_faster =
        settings.gpu_inflate == InflateChoice::Auto && time_decoding(true)? < time;
    if !is_triangle(&render(&triangle())?.0) {
        return Err("the GPU burned the test shape wrongly".into());
    }
    plan.output = Output::Png;
    let lone_tile = render(&plan)?.1.min(render(&plan)?.1);
    Ok(Some(GpuMeasures { lone_tile, nvcomp_inflates_faster, device: Arc::clone(&gpu.device) }))
}

fn scene() -> RasterBuffer {
    let mut scene = RasterBuffer::new(RasterShape::new((SIDE, SIDE), 3, SampleType::U8));
    let (values, alpha) = scene.parts_mut::<u8>();
    values.iter_mut().zip(0_u32..).for_each(|(value, index)| {
        *value = (index / 3 % SIDE * 3 + index / SIDE + index * 7 % 11) as u8;
    });
    alpha.fill(255);
    scene
}

/// A plan that burns the pixels to the left of the diagonal.
fn triangle() -> Plan {
    let (mut shapes, side) = (Shapes::default(), f64::from(SIDE));
    shapes.push_path(PathKind::Shell, [[0.0, 0.0], [side - 0.25, 0.0], [0.0, side - 0.25]]);
    shapes.end_feature(GeometryType::Polygon);
    let burn = Burn {
        values: None,
        merge: Merge::Sum,
        all_touched: false,
        fill: Some(0.0),
        sample: SampleType::U8,
    };
    let (geometry, lattice) = (
        Geometry::new(Arc::new(shapes), None),
        RasterGrid { origin: (0.0, side), pixel: (1.0, 1.0) },
    );
    Plan::of_shapes(geometry.plan(&lattice, (0, 0), (SIDE, SIDE), Method::Burn(Arc::new(burn))))
}

fn is_triangle(rendered: &Rendered) -> bool {
    let expected = (0..SIDE * SIDE).map(|pixel| u8::from(pixel % SIDE < pixel / SIDE));
    matches!(rendered, Rendered::Pixels(buffer) if buffer.values::<u8>().iter().copied().eq(expected))
}
