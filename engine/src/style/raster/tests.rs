//! Tests of band choice, default stretches and style keys.

use std::collections::HashMap;

use tilery_decode::Description;
use tilery_render::RasterBuffer;

use super::BYTES;
use crate::Error;
use crate::params::Format;
use crate::style::legend::Legend;
use crate::test_rasters::{Fixture, image};

/// The ranges of the style that a file of this image gets.
fn ranges(image: RasterBuffer, query: &str) -> Vec<[f64; 2]> {
    let fixture = Fixture::new();
    let layer = fixture.layer("a.tif", image, Description::default());
    match &fixture.style(&layer, Format::Png, query).unwrap().legend {
        Some(Legend::Scales(ranges, _)) => ranges.clone(),
        other => panic!("the legend is {other:?}"),
    }
}

#[test]
fn images_take_one_or_three_bands_by_default_and_values_take_all() {
    let fixture = Fixture::new();
    for (count, format, query, expected) in [
        (2, Format::Png, "", &[0][..]),
        (5, Format::Png, "", &[0, 1, 2]),
        (5, Format::Cog, "", &[0, 1, 2, 3, 4]),
        (5, Format::Png, "bidx=5,4&bidx=1", &[4, 3, 0]),
        (5, Format::Png, "algorithm=hillshade", &[0]),
        (5, Format::Png, "bidx=1&expression=b4*2", &[3]),
    ] {
        let name = format!("{count}.tif");
        let layer = fixture.layer(&name, image(8, count, |x| x as u16), Description::default());
        let style = fixture.style(&layer, format, query).unwrap();
        assert_eq!(style.raster_values().unwrap().1.bands, expected, "{count} bands, {query}");
    }
}

#[test]
fn an_alpha_band_is_no_value_unless_the_request_says_so() {
    let (fixture, tags) =
        (Fixture::new(), Description { rgb: true, alpha: true, ..Description::default() });
    let layer = fixture.layer("rgba.tif", image(8, 4, |_| 255_u8), tags);
    let bands = |format, query| {
        fixture.style(&layer, format, query).unwrap().raster_values().unwrap().1.bands.clone()
    };
    assert_eq!(bands(Format::Cog, ""), [0, 1, 2]);
    assert_eq!(bands(Format::Png, "bidx=1,2,3,4"), [0, 1, 2]);
    assert_eq!(bands(Format::Cog, "alpha=none"), [0, 1, 2, 3]);
}

#[test]
fn bands_that_cannot_be_shown_are_refused() {
    let fixture = Fixture::new();
    let layer = fixture.layer("a.tif", image(8, 3, |_| 200_u8), Description::default());
    for (query, cause) in [
        ("bidx=0", "the first is 1"),
        ("bidx=red", "not a band number"),
        ("bidx=4", "there is no band 4"),
        ("expression=b4", "there is no band 4"),
        ("bidx=1,2", "1 or 3 bands"),
        ("colormap_name=viridis", "needs one band"),
        ("algorithm=slope&bidx=1,2,3", "one band of heights"),
    ] {
        let error = fixture.style(&layer, Format::Png, query).unwrap_err();
        assert!(
            matches!(&error, Error::BadParameter(text) if text.contains(cause)),
            "{query}: {error}"
        );
    }
}

#[test]
fn wide_values_are_stretched_from_the_2nd_to_the_98th_percentile() {
    let ramp = || image(200, 1, |x| 1000 + 10 * x as u16);
    let [low, high] = ranges(ramp(), "")[0];
    assert!((low - 1040.0).abs() <= 10.0 && (high - 2950.0).abs() <= 10.0, "{low} to {high}");
    assert_eq!(ranges(ramp(), "rescale=5,6"), [[5.0, 6.0]]);
    assert_eq!(ranges(ramp(), "algorithm=slope"), [[0.0, 90.0]]);
}

#[test]
fn bytes_are_stretched_only_if_they_are_dark_or_flat() {
    let bytes = |bands, first: u8, levels: u32| {
        ranges(image(256, bands, |x| first + (x % levels) as u8), "")
    };
    assert_eq!(bytes(1, 0, 256), [BYTES]);
    assert_eq!(bytes(3, 20, 200), [BYTES; 3]);
    assert_eq!(bytes(1, 1, 4), [[0.0, 4.0]]);
    assert_eq!(bytes(1, 200, 8), [[200.0, 207.0]]);
    // One range for all three bands keeps the hues.
    assert_eq!(bytes(3, 1, 16), [[0.0, 16.0]; 3]);
}

#[test]
fn styles_share_a_key_if_they_are_only_spelled_differently_and_otherwise_not() {
    let fixture = Fixture::new();
    let layer = fixture.layer("a.tif", image(8, 2, |x| x as u16), Description::default());
    let groups: &[&[&str]] = &[
        &[
            "rescale=0,9",
            "bidx=1&rescale=[0, 9.0]",
            "rescale=0,9&resampling=NEAREST&v=2",
            "rescale=0,9&unscale=true",
        ],
        &["rescale=0,8"],
        &["rescale=0,9&bidx=2"],
        &["rescale=0,9&nodata=3"],
        &["rescale=0,9&resampling=cubic", "rescale=0,9&reproject=cubic"],
        &["rescale=0,9&expression=b1*2", "rescale=0,9&expression=B1 * 2"],
        &["rescale=0,9&expression=b1*3"],
        &["rescale=0,9&colormap_name=viridis"],
        &["rescale=0,9&colormap_name=magma"],
        &[r#"rescale=0,9&colormap={"1":"red"}"#],
        // Without a rescale the classes are of values, not of levels.
        &[r#"colormap={"1":"red"}"#],
        &[r#"rescale=0,255&colormap={"1":"red"}"#],
        &["rescale=0,9&color_formula=gamma r 2"],
        &["rescale=0,9&opacity=0.5"],
        &["algorithm=hillshade", "algorithm=hillshade&z_exaggeration=auto"],
        &[
            "algorithm=hillshade&z_exaggeration=2",
            r#"algorithm=hillshade&algorithm_params={"z_exaggeration":2}"#,
        ],
    ];
    let key = |layer, format, query| fixture.style(layer, format, query).unwrap().identity;
    let mut seen = HashMap::new();
    for group in groups {
        let first = key(&layer, Format::Png, group[0]);
        assert_eq!(seen.insert(first, group[0]), None, "{}", group[0]);
        for query in &group[1..] {
            assert_eq!(key(&layer, Format::Png, query), first, "{query}");
        }
    }
    let other = fixture.layer("b.tif", image(8, 2, |_| 1_u16), Description::default());
    assert!(!seen.contains_key(&key(&other, Format::Png, "rescale=0,9")));
    assert!(!seen.contains_key(&key(&layer, Format::Jpeg, "rescale=0,9")));
}
