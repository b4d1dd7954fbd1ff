//! The measurements by which `auto` chooses a back end.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// Now and then the slower back end gets a tile, so that one bad measurement cannot last.
const RETRY_EVERY: u32 = 64;
const TILE_PIXELS: f32 = 65536.0;

/// A moving average of seconds; zero until it is first measured.
#[derive(Debug, Default)]
struct Average(AtomicU32);

impl Average {
    fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Ordering::Relaxed))
    }

    /// It falls fast and rises slowly, because interruptions only ever add time.
    fn add(&self, seconds: f32) {
        let old = self.get();
        let weight = if old == 0.0 {
            1.0
        } else if seconds < old {
            0.5
        } else {
            0.1
        };
        self.0.store((old + (seconds - old) * weight).to_bits(), Ordering::Relaxed);
    }
}

/// What a lone tile in one style takes on each back end, once its blocks are decoded.
#[derive(Debug, Default)]
pub(crate) struct Cost {
    cpu: Average,
    gpu: Average,
    choices: AtomicU32,
}

impl Cost {
    pub(super) fn measured_cpu(&self, time: Duration, pixels: usize) {
        self.cpu.add(time.as_secs_f32() * TILE_PIXELS / pixels as f32);
    }

    /// A lone batch's time is mostly fixed, so it is not scaled by size.
    pub(super) fn measured_gpu(&self, time: Duration) {
        self.gpu.add(time.as_secs_f32());
    }

    /// Whether the CPU would finish a lone tile first. `typical_gpu` stands in until the GPU has made one.
    pub(super) fn prefers_cpu(&self, pixels: usize, typical_gpu: Duration) -> bool {
        let gpu = if self.gpu.get() > 0.0 { self.gpu.get() } else { typical_gpu.as_secs_f32() };
        let retry = self.choices.fetch_add(1, Ordering::Relaxed) % RETRY_EVERY == RETRY_EVERY - 1;
        (self.cpu.get() * pixels as f32 / TILE_PIXELS < gpu) != retry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measured_winner_gets_all_but_the_retries() {
        let cpu_share = |cpu_micros, pixels| {
            let cost = Cost::default();
            cost.measured_cpu(Duration::from_micros(cpu_micros), 65536);
            cost.measured_gpu(Duration::from_micros(300));
            (0..128).filter(|_| cost.prefers_cpu(pixels, Duration::ZERO)).count()
        };
        assert_eq!(
            [cpu_share(200, 65536), cpu_share(900, 65536), cpu_share(200, 4 * 65536)],
            [126, 2, 2]
        );
    }
}
