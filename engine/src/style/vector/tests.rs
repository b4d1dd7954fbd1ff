//! Tests of parsing, merging and binding vector styles.

use serde_json::json;
use tilery_render::Rgba;

use super::*;
use crate::params::Query;

const RED: Rgba = [255, 0, 0, 255];
const BLUE: Rgba = [0, 0, 255, 255];

fn parameters(query: &str) -> Parameters {
    Parameters::from_query(Query(query)).unwrap()
}

fn towns() -> Arc<VectorSource> {
    VectorSource::test_points(&[
        json!({"name": "Oslo", "pop": 10}),
        json!({"name": "Bergen", "pop": 20}),
        json!({"name": "Oslo", "pop": null}),
    ])
}

/// Each feature's colour when a query's style is drawn.
fn colours(vectors: &Arc<VectorSource>, query: &str) -> Result<Vec<Option<Rgba>>, Error> {
    let style = VectorStyle::parse(&parameters(query), &vectors.schema(), Format::Png)?;
    let RenderSource::Rasterize(_, Method::Draw(drawing)) =
        style.bind(vectors, vectors.fingerprint)?.source
    else {
        panic!("{query} is not drawn");
    };
    Ok((0..vectors.shapes.len()).map(|feature| drawing.colours.as_ref()?.get(feature)).collect())
}

#[test]
fn a_request_drops_the_saved_parameters_that_conflict_with_it() {
    for (request, saved, format, merged) in [
        (
            "attribute=name",
            "attribute=pop&rescale=0,9&radius=2",
            Format::Png,
            "attribute=name&radius=2",
        ),
        ("attribute=pop", "attribute=pop&rescale=0,9", Format::Png, "attribute=pop&rescale=0,9"),
        ("radius=3", "attribute=pop&merge=sum", Format::Png, "attribute=pop&radius=3"),
        ("radius=3", "merge=sum", Format::Cog, "merge=sum&radius=3"),
        ("fill_color=red", "attribute=pop", Format::Png, "fill_color=red"),
        ("merge=count", "attribute=name", Format::Png, "merge=count"),
        ("", "attribute=name&filter=pop>1", Format::Cog, "filter=pop>1"),
    ] {
        let result =
            merge_vector_parameters(&parameters(request), &parameters(saved), &towns(), format);
        assert_eq!(result.to_json(), parameters(merged).to_json(), "{request} over {saved}");
    }
}

#[test]
fn features_are_coloured_by_value_or_by_category() {
    let towns = towns();
    let by_value = colours(&towns, "attribute=POP&rescale=10,20&colormap_name=gray&fill_color=red");
    assert_eq!(by_value.unwrap(), [[0, 0, 0, 255], [255; 4], RED].map(Some));
    let listed = colours(&towns, r#"attribute=name&colormap={"Oslo":"blue"}&filter=pop>0"#);
    assert_eq!(listed.unwrap(), [Some(BLUE), None, None]);
    // The first two colours of Matplotlib's tab10.
    let (first, second) = ([0x1f, 0x77, 0xb4, 255], [0xff, 0x7f, 0x0e, 255]);
    assert_eq!(colours(&towns, "attribute=name").unwrap(), [second, first, second].map(Some));
}

#[test]
fn strings_that_could_be_numbers_follow_the_colour_map() {
    let wells = VectorSource::for_test("lon,lat,well\n0,0,12E3\n1,1,7E2\n");
    let with = |colormap: &str| colours(&wells, &format!("attribute=well&colormap={colormap}"));
    assert_eq!(with(r#"{"7E2":"red","dry":"blue"}"#).unwrap(), [None, Some(RED)]);
    assert_eq!(with(r#"{"12000":"red"}"#).unwrap(), [Some(RED), None]);
    assert!(with(r#"{"dry":"blue"}"#).is_err());
}

#[test]
fn a_style_is_bound_to_any_batch_with_its_schema() {
    let style = VectorStyle::parse(
        &parameters("attribute=pop&filter=name!='Oslo'"),
        &towns().schema(),
        Format::Cog,
    );
    let batch = VectorSource::test_points(&[
        json!({"name": "Bodø", "pop": 5}),
        json!({"name": "Oslo", "pop": 6}),
    ]);
    let RenderSource::Rasterize(_, Method::Burn(burn)) =
        style.unwrap().bind(&batch, batch.fingerprint).unwrap().source
    else {
        panic!("a GeoTIFF is burned");
    };
    assert!(matches!(burn.values.as_ref().unwrap().values(), [5.0, filtered] if filtered.is_nan()));
}
