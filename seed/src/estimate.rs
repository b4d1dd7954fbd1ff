//! What a run would make, from a few of its tiles.

use tilery_archive::TileCoord;
use tilery_engine::Error;

use crate::{Seeding, runtime};

const SAMPLES_PER_ZOOM: u64 = 48;

/// What a run would make.
#[derive(Debug)]
pub struct Estimate {
    /// Each zoom of the whole run.
    pub zooms: Vec<ZoomEstimate>,
    /// The tiles that this shard would visit.
    pub tiles: u64,
    /// About their size, before equal ones are stored once.
    pub bytes: u64,
}

/// What a run would make at one zoom.
#[derive(Debug)]
pub struct ZoomEstimate {
    /// The zoom.
    pub zoom: u8,
    /// The tiles that it would visit, of which some may prove blank.
    pub tiles: u64,
    /// About their size.
    pub bytes: u64,
}

impl Seeding {
    pub(crate) fn estimate(&self) -> Result<Estimate, Error> {
        let (runtime, mut zooms) = (runtime()?, Vec::new());
        for (zoom, &tiles) in self.walk.zooms.clone().zip(&self.counts) {
            let (samples, mut bytes) = (self.samples(zoom, tiles), 0);
            for &place in &samples {
                let make = async { self.make(place, self.plan(place).await?, None).await };
                bytes += runtime.block_on(make)?.0.map_or(0, |file| file.len());
            }
            let bytes = (bytes as f64 / samples.len() as f64 * tiles as f64) as u64;
            zooms.push(ZoomEstimate { zoom, tiles, bytes });
        }
        let bytes = zooms.iter().map(|own| own.bytes as f64).sum::<f64>();
        let share = self.total() as f64 / self.counts.iter().sum::<u64>() as f64;
        Ok(Estimate { zooms, tiles: self.total(), bytes: (bytes * share) as u64 })
    }

    /// Evenly spread along the zoom's curve, which has `tiles`.
    fn samples(&self, zoom: u8, tiles: u64) -> Vec<TileCoord> {
        let count = tiles.min(SAMPLES_PER_ZOOM);
        let numbers = (0..count)
            .map(|own| own * (tiles / count) + (own * (tiles % count) + tiles / 2) / count);
        let (mut numbers, mut places, mut passed) = (numbers.peekable(), Vec::new(), 0);
        for stretch in self.walk.stretches(zoom) {
            let end = passed + stretch.end - stretch.start;
            while let Some(number) = numbers.next_if(|&number| number < end) {
                places.push(self.walk.place(zoom, stretch.start + number - passed));
            }
            passed = end;
        }
        places
    }
}
