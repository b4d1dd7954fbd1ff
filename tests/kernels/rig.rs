//! A device with its own caches and metrics, for one test.

use tilery_config::{Settings, Sources};
use tilery_decode::{Block, Supply};
use tilery_engine::{Gpu, Metrics, Pools};
use tilery_gpu::{Fallback, Lane, LaneSize, Libraries, PinnedPool};
use tilery_render::{Plan, RasterBuffer, RenderLane, Rendered, render_on_cpu};

pub(crate) struct Rig {
    lanes: Vec<RenderLane>,
    pub(crate) gpu: Gpu,
    pub(crate) metrics: Metrics,
    pools: Pools,
}

fn settings() -> Settings {
    let settings = Sources { environment: std::env::vars().collect(), ..Sources::default() }
        .resolve()
        .unwrap();
    Settings { threads: 2, ..settings }
}

pub(crate) fn libraries() -> Libraries {
    Libraries { folders: settings().gpu_libraries }
}

impl Rig {
    pub(crate) fn open() -> Result<Self, Box<dyn std::error::Error>> {
        Self::with_memory(1000 << 20)
    }

    pub(crate) fn with_memory(bytes: usize) -> Result<Self, Box<dyn std::error::Error>> {
        let settings = Settings { gpu_memory: Some(bytes), ..settings() };
        let metrics = Metrics::new()?;
        let pools = Pools::new(&settings, &metrics)?;
        let (gpu, lanes) = Gpu::open(&settings, &metrics, &pools)?;
        Ok(Self { lanes, gpu, metrics, pools })
    }

    pub(crate) fn load_lane(&self) -> Lane {
        let uploads = PinnedPool::new(&self.gpu.device, 1, 16 << 20).unwrap();
        Lane::new(
            &self.gpu.device,
            uploads,
            LaneSize { scratch: 256 << 20, results: 1 << 20 },
            false,
        )
        .unwrap()
    }

    pub(crate) fn on_cpu(&self, plan: &Plan) -> Rendered {
        render_on_cpu(plan, |blocks| self.pools.blocks.get_all(blocks), |_, _| {}).unwrap()
    }

    /// Supplies for a plan in which the device decodes every block that it can.
    pub(crate) fn supplies(&self, plan: &Plan) -> Vec<Supply> {
        let decoded = self.pools.blocks.get_all(&plan.blocks).unwrap();
        let supply = |(block, decoded): (&Block, _)| {
            if self.gpu.decoder.can_decode(block) {
                Supply::Stored
            } else {
                Supply::Decoded(decoded)
            }
        };
        plan.blocks.iter().zip(decoded).map(supply).collect()
    }

    /// The results of one batch.
    pub(crate) fn batch(
        &mut self,
        plans: &[Plan],
        supplies: &[Vec<Supply>],
    ) -> Vec<Result<Rendered, Fallback>> {
        let orders = plans.iter().zip(supplies).map(|(plan, supplies)| (plan, &supplies[..]));
        self.gpu.renderer.render(&mut self.lanes[0], &self.gpu.decoder, orders).unwrap().results
    }

    /// The results of as many batches as it takes, none of which may fall back.
    pub(crate) fn on_gpu(&mut self, plans: &[Plan]) -> Vec<Rendered> {
        let (supplies, mut results) =
            (plans.iter().map(|plan| self.supplies(plan)).collect::<Vec<_>>(), Vec::new());
        while results.len() < plans.len() {
            results.extend(
                self.batch(&plans[results.len()..], &supplies[results.len()..])
                    .into_iter()
                    .map(Result::unwrap),
            );
        }
        results
    }

    /// Asserts that both back ends render the same images. `name` describes the plan with an index.
    pub(crate) fn assert_same_images(&mut self, plans: &[Plan], name: impl Fn(usize) -> String) {
        for (index, (plan, actual)) in plans.iter().zip(self.on_gpu(plans)).enumerate() {
            assert_same(&image(actual), &image(self.on_cpu(plan)), &name(index));
        }
    }

    pub(crate) fn decoded_on_device(&self, codec: &str) -> usize {
        let text = prometheus::TextEncoder::new()
            .encode_to_string(&self.metrics.registry.gather())
            .unwrap();
        let series = format!("tilery_blocks_decoded_total{{backend=\"gpu\",codec=\"{codec}\"}} ");
        text.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
    }
}

pub(crate) fn image(rendered: Rendered) -> RasterBuffer {
    let Rendered::Pixels(image) = rendered else { panic!("expected pixels, not a file") };
    image
}

pub(crate) fn file(rendered: Rendered) -> Vec<u8> {
    let Rendered::File(file) = rendered else { panic!("expected a file, not pixels") };
    file.into()
}

pub(crate) fn assert_same(actual: &RasterBuffer, expected: &RasterBuffer, name: &str) {
    assert_eq!(actual.shape(), expected.shape(), "{name}");
    let pixels = |image: &'_ RasterBuffer| {
        let values = image.values::<u8>().chunks(image.shape().pixel_bytes());
        values.map(<[u8]>::to_vec).zip(image.alpha().iter().copied()).collect::<Vec<_>>()
    };
    if actual != expected {
        let (index, (actual, expected)) = pixels(actual)
            .into_iter()
            .zip(pixels(expected))
            .enumerate()
            .find(|(_, (actual, expected))| actual != expected)
            .unwrap();
        panic!("{name}: pixel {index} is {actual:?}, not {expected:?}");
    }
}
