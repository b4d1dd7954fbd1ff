//! Tests of viewports, limits and planning.

use tilery_config::Limits;
use tilery_decode::Description;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_render::{Plan, Start};

use super::admission::RenderQueues;
use super::{Encoding, ImageRequest, TileContent, Viewport, checked_bounds, served_size};
use crate::Error;
use crate::layer::Layer;
use crate::params::Format;
use crate::test_rasters::{Fixture, image, square, viewport};

/// Half the width of Web Mercator's world, in metres.
const HALF_WORLD: f64 = std::f64::consts::PI * 6_378_137.0;

fn tile(coord: [u64; 3], scale: u32) -> Result<Viewport, Error> {
    Viewport::of_tile(&TileGrid::standard()[0], coord, scale)
}

fn plan(fixture: &Fixture, layer: &Layer, query: &str, viewport: &Viewport) -> Result<Plan, Error> {
    let style = fixture.style(layer, Format::Cog, query)?;
    fixture.run(fixture.engine.services().planner.plan_style(&style, viewport))
}

/// How many files the plan warps, and the distinct values of the visible pixels in its first row.
fn drawn(fixture: &Fixture, layer: &Layer, query: &str, viewport: &Viewport) -> (usize, Vec<u8>) {
    let plan = plan(fixture, layer, query, viewport).unwrap();
    let files = if let Start::Mosaic(warps, _) = &plan.start { warps.len() } else { 1 };
    let image = fixture.run(fixture.engine.services().scheduler().read(plan)).unwrap();
    let row = image.values::<u8>().iter().zip(&image.alpha()[..viewport.size.0 as usize]);
    let mut values: Vec<_> =
        row.filter(|(_, alpha)| **alpha > 0).map(|(value, _)| *value).collect();
    values.dedup();
    (files, values)
}

#[test]
fn a_tile_has_its_bounds_and_its_position_among_the_pixels_of_its_zoom() {
    let (single, double) = (tile([2, 3, 1], 1).unwrap(), tile([2, 3, 1], 2).unwrap());
    let Bounds { west, south, east, north } = single.bounds;
    for (edge, share) in [(west, 0.5), (south, 0.0), (east, 1.0), (north, 0.5)] {
        assert!((edge - share * HALF_WORLD).abs() < 1e-3, "{edge}");
    }
    assert_eq!((single.size, single.corner), ((256, 256), (768, 256)));
    assert_eq!(
        (double.size, double.corner, double.bounds),
        ((512, 512), (1536, 512), single.bounds)
    );
}

#[test]
fn a_tile_outside_its_tile_matrix_set_is_not_found() {
    for coord in [[2, 4, 0], [2, 0, 4], [99, 0, 0], [256, 0, 0], [0, 1 << 32, 0]] {
        assert!(matches!(tile(coord, 1), Err(Error::NotFound(_))), "{coord:?}");
    }
}

#[test]
fn bounds_may_cross_the_antimeridian_but_not_be_empty() {
    let check = |corners| checked_bounds("bbox", corners, &Crs::wgs84());
    assert!((check([170.0, 0.0, -170.0, 1.0]).unwrap().east - 190.0).abs() < 1e-9);
    for corners in [[1.0, 0.0, 1.0, 1.0], [0.0, 1.0, 1.0, 0.0], [0.0, 0.0, f64::NAN, 1.0]] {
        assert!(matches!(check(corners), Err(Error::BadParameter(_))), "{corners:?}");
    }
}

#[test]
fn an_image_is_from_one_pixel_to_the_limit_a_side() {
    let limits = Limits { max_image_side: 300, ..Limits::default() };
    assert_eq!(served_size([300, 1], &limits).unwrap(), (300, 1));
    assert!(matches!(served_size([1, 301], &limits), Err(Error::TooLarge(_))));
    assert!(matches!(served_size([u64::MAX, 1], &limits), Err(Error::TooLarge(_))));
    assert!(matches!(served_size([0, 5], &limits), Err(Error::BadParameter(_))));
}

#[test]
fn a_full_queue_refuses_only_its_own_tiles_until_a_permit_is_dropped() {
    let (queues, remote) = (RenderQueues::new(2), || Some("bucket".to_owned()));
    let large = queues.admit(remote(), 100).unwrap();
    assert!(matches!(queues.admit(remote(), 1), Err(Error::Overloaded(_))));
    assert!(queues.admit(None, 1).is_ok() && queues.admit(Some("other".into()), 1).is_ok());
    drop(large);
    assert!(queues.admit(remote(), 1).is_ok());
}

#[test]
fn a_viewport_gets_the_coarsest_overview_that_is_as_fine_as_itself() {
    let fixture = Fixture::new();
    // Each level's pixels hold its reduction.
    let levels = [1_u8, 2, 4].map(|reduction| image(512 / u32::from(reduction), 1, |_| reduction));
    fixture.write("levels.tif", 0.0, &levels, Description::default());
    let layer = fixture.open("levels.tif");
    for (side, reduction) in [(1024, 1), (512, 1), (300, 1), (256, 2), (150, 2), (128, 4), (16, 4)]
    {
        let (_, values) = drawn(&fixture, &layer, "", &viewport(square(0.0, 512.0), side));
        assert_eq!(values, [reduction], "{side} pixels a side");
    }
}

#[test]
fn a_viewport_gets_only_the_scenes_under_it() {
    let fixture = Fixture::new();
    for (index, west) in [(1_u8, 0.0), (2, 64.0), (3, 1000.0)] {
        fixture.write(
            &format!("scenes/{index}.tif"),
            west,
            &[image(64, 1, |_| index)],
            Description::default(),
        );
    }
    let layer = fixture.open("scenes");
    let at = |west| drawn(&fixture, &layer, "", &viewport(square(west, 32.0), 32));
    assert_eq!(at(8.0), (1, vec![1]));
    assert_eq!(at(48.0), (2, vec![1, 2]));
    assert_eq!(at(990.0), (1, vec![3]));
    assert_eq!(at(500.0), (0, vec![]));
}

#[test]
fn overlapping_scenes_are_merged_as_pixel_selection_says() {
    let fixture = Fixture::new();
    for value in [10_u8, 30] {
        fixture.write(
            &format!("scenes/{value}.tif"),
            0.0,
            &[image(64, 1, |_| value)],
            Description::default(),
        );
    }
    let (layer, viewport) = (fixture.open("scenes"), viewport(square(8.0, 32.0), 32));
    assert_eq!(drawn(&fixture, &layer, "pixel_selection=lowest", &viewport), (2, vec![10]));
    assert_eq!(drawn(&fixture, &layer, "pixel_selection=highest", &viewport), (2, vec![30]));
}

#[test]
fn an_image_whose_samples_exceed_the_limit_is_not_planned() {
    let fixture = Fixture::new();
    let layer = fixture.layer("deep.tif", image(8, 16, f64::from), Description::default());
    let plan = |side| plan(&fixture, &layer, "", &viewport(square(0.0, 8.0), side));
    assert!(plan(256).is_ok());
    assert!(matches!(plan(4096), Err(Error::TooLarge(_))));
}

#[test]
fn a_requests_key_follows_its_viewport_and_its_encoding() {
    let fixture = Fixture::new();
    let layer = fixture.layer("grey.tif", image(8, 1, |_| 200_u8), Description::default());
    let style = fixture.style(&layer, Format::Png, "").unwrap();
    let key = |encoding, coord, scale| {
        ImageRequest::new(
            TileContent::Encoded(style.clone(), encoding),
            tile(coord, scale).unwrap(),
        )
        .key()
    };
    let first = key(Encoding::PngWithAlpha, [1, 0, 0], 1);
    assert_eq!(first, key(Encoding::PngWithAlpha, [1, 0, 0], 1));
    assert_ne!(first, key(Encoding::PngWithAlpha, [1, 1, 0], 1));
    assert_ne!(first, key(Encoding::PngWithAlpha, [1, 0, 0], 2));
    assert_ne!(first, key(Encoding::UnmaskedPng, [1, 0, 0], 1));
}
