//! The latency measurements by which `--backend auto` chooses a back end.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::metrics::Backend;

/// Every Nth tile goes to the slower back end, so that one bad measurement cannot persist.
const RETRY_EVERY: u32 = 64;
const TILE_PIXELS: f32 = 65536.0;

/// A moving average of seconds; zero until it is first measured.
#[derive(Debug, Default)]
struct Average(AtomicU32);

impl Average {
    fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Ordering::Relaxed))
    }

    /// The average falls fast and rises by at most 5%, because interruptions only ever add time.
    fn add(&self, seconds: f32) {
        let old = self.get();
        let new = if old == 0.0 {
            seconds
        } else if seconds < old {
            old.midpoint(seconds)
        } else {
            old + (seconds - old).min(old / 2.0) / 10.0
        };
        self.0.store(new.to_bits(), Ordering::Relaxed);
    }
}

/// The recent time per tile of one style on each back end, excluding block decoding. Queueing is
/// included, so a back end that gets busy sheds tiles to the other.
#[derive(Debug, Default)]
pub struct Latency {
    cpu: Average,
    gpu: Average,
    choices: AtomicU32,
}

impl Latency {
    /// Records a render's time. A small batch's time on the GPU is mostly fixed, so it is not scaled.
    pub(super) fn measured(&self, backend: Backend, time: Duration, pixels: usize) {
        match backend {
            Backend::Cpu => self.cpu.add(time.as_secs_f32() * TILE_PIXELS / pixels as f32),
            Backend::Gpu => self.gpu.add(time.as_secs_f32()),
        }
    }

    /// Whether the CPU would finish a tile first. A back end with no measurement yet is preferred.
    pub(super) fn prefers_cpu(&self, pixels: usize) -> bool {
        let retry = self.choices.fetch_add(1, Ordering::Relaxed) % RETRY_EVERY == RETRY_EVERY - 1;
        (self.cpu.get() * pixels as f32 / TILE_PIXELS <= self.gpu.get()) != retry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 128 tiles the CPU gets, if the nth takes that many microseconds there.
    fn cpu_share(cpu_micros: impl Fn(usize) -> u64) -> usize {
        let latency = Latency::default();
        let on_cpu = |&nth: &usize| {
            let on_cpu = latency.prefers_cpu(65536);
            let (backend, micros) =
                if on_cpu { (Backend::Cpu, cpu_micros(nth)) } else { (Backend::Gpu, 300) };
            latency.measured(backend, Duration::from_micros(micros), 65536);
            on_cpu
        };
        (0..128).filter(on_cpu).count()
    }

    #[test]
    fn the_measured_winner_gets_all_but_the_first_trial_and_the_retries() {
        assert_eq!([cpu_share(|_| 200), cpu_share(|_| 900)], [125, 3]);
    }

    #[test]
    fn a_larger_image_costs_the_cpu_more() {
        let latency = Latency::default();
        latency.measured(Backend::Cpu, Duration::from_micros(200), 65536);
        latency.measured(Backend::Gpu, Duration::from_micros(300), 65536);
        assert!(latency.prefers_cpu(65536) && !latency.prefers_cpu(4 * 65536));
    }

    #[test]
    fn an_interruption_changes_nothing_but_lasting_delay_does() {
        assert_eq!(cpu_share(|nth| if nth == 10 { 50_000 } else { 250 }), 125);
        assert!(cpu_share(|nth| if nth >= 10 { 600 } else { 250 }) < 20);
    }
}
