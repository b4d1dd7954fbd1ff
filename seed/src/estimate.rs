//! Estimates a run's size from a sample of its tiles.

use tilery_archive::TileCoord;
use tilery_engine::Error;

use crate::{Seeding, runtime};

const SAMPLES_PER_ZOOM: u64 = 48;

/// The estimated size of a run.
#[derive(Debug)]
pub struct Estimate {
    /// The estimate for each zoom, over all shards.
    pub zooms: Vec<ZoomEstimate>,
    /// How many tiles this shard would visit.
    pub tiles: u64,
    /// The approximate size of this shard's tiles, before deduplication.
    pub bytes: u64,
}

/// The estimated size of one zoom of a run.
#[derive(Debug)]
pub struct ZoomEstimate {
    /// The zoom.
    pub zoom: u8,
    /// How many tiles the run would visit. Some may prove blank.
    pub tiles: u64,
    /// The approximate size of those tiles.
    pub bytes: u64,
}

impl Seeding {
    pub(crate) fn estimate(&self) -> Result<Estimate, Error> {
        let (runtime, mut zooms) = (runtime()?, Vec::new());
        for (zoom, &tiles) in self.walk.zooms.clone().zip(&self.counts) {
            let (samples, mut bytes) = (self.samples(zoom, tiles), 0);
            for &coord in &samples {
                let make = async { self.make(coord, self.plan(coord).await?, None).await };
                bytes += runtime.block_on(make)?.0.map_or(0, |file| file.len());
            }
            let bytes = (bytes as f64 / samples.len() as f64 * tiles as f64) as u64;
            zooms.push(ZoomEstimate { zoom, tiles, bytes });
        }
        let bytes = zooms.iter().map(|zoom| zoom.bytes as f64).sum::<f64>();
        let share = self.total() as f64 / self.counts.iter().sum::<u64>() as f64;
        Ok(Estimate { zooms, tiles: self.total(), bytes: (bytes * share) as u64 })
    }

    /// Sample tiles, evenly spread along the Hilbert curve of a zoom that has `tiles`.
    fn samples(&self, zoom: u8, tiles: u64) -> Vec<TileCoord> {
        let count = tiles.min(SAMPLES_PER_ZOOM);
        let numbers = (0..count).map(|sample| {
            sample * (tiles / count) + (sample * (tiles % count) + tiles / 2) / count
        });
        let (mut numbers, mut coords, mut passed) = (numbers.peekable(), Vec::new(), 0);
        for range in self.walk.ranges(zoom) {
            let end = passed + range.end - range.start;
            while let Some(number) = numbers.next_if(|&number| number < end) {
                coords.push(self.walk.coord(zoom, range.start + number - passed));
            }
            passed = end;
        }
        coords
    }
}
