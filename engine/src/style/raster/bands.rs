//! Chooses the bands that a style reads, and finds them in each file of a mosaic.

use tilery_decode::Bands;
use tilery_render::{BandNames, Expression};

use super::params::{AlphaUse, ValueParams};
use crate::Error;
use crate::source::RasterSource;

const MAX_BANDS: usize = 1024;

/// The bands to read: those that an expression or the parameters name, or else the source's
/// default.
pub(super) fn choose_bands(
    params: &ValueParams,
    expression: Option<&Expression>,
    rasters: &RasterSource,
) -> Result<Vec<u32>, Error> {
    let (layer, name) = (
        rasters.bands(),
        if expression.is_some() {
            "expression"
        } else if params.names.is_empty() {
            "bidx"
        } else {
            "bands"
        },
    );
    let (mut bands, for_display) = (params.bands.clone(), params.for_display);
    if !params.names.is_empty() && expression.is_none() {
        let names = band_names(rasters);
        let find = |name: &String| {
            let number = name.parse().ok().and_then(|number: u32| number.checked_sub(1));
            names.find(name).or(number).ok_or_else(|| {
                Error::parameter("bands", format_args!("there is no band \"{name}\"; use {names}"))
            })
        };
        bands = requested_names(params, rasters).iter().map(find).collect::<Result<_, _>>()?;
    }
    if let Some(expression) = expression {
        bands = expression.bands().to_vec();
    } else if for_display && matches!(bands.len(), 2 | 4) && bands.last() == layer.alpha.as_ref() {
        // Alpha applies anyway.
        bands.pop();
    }
    check_bands(name, &bands, rasters)?;
    let mut all = layer.values();
    if params.alpha == AlphaUse::None && readable_alpha(rasters).is_some() {
        all = (0..layer.names.len() as u32).collect();
    }
    let has_classes =
        layer.palette.is_some() || (layer.true_colour.is_none() && layer.classes.contains_key(&0));
    let bands = match layer.true_colour {
        _ if !bands.is_empty() => bands,
        _ if let Some(cube) = rasters.model.cube => (0..cube.shown).collect(),
        _ if params.terrain.is_some() || (for_display && (all.len() < 3 || has_classes)) => {
            all[..1].to_vec()
        }
        Some(colour) if for_display && colour.iter().all(|band| all.contains(band)) => {
            colour.to_vec()
        }
        _ if for_display => all[..3].to_vec(),
        _ => all,
    };
    if bands.len() > MAX_BANDS {
        return Err(Error::TooLarge(format!(
            "{} bands are asked for, and the limit is {MAX_BANDS}; choose some with bidx",
            bands.len()
        )));
    }
    Ok(bands)
}

/// The names in `bands`, where the key of a STAC asset of several bands stands for them all.
pub(super) fn requested_names(params: &ValueParams, rasters: &RasterSource) -> Vec<String> {
    let expand = |name: &String| {
        let bands = rasters.model.assets.iter().zip(&rasters.bands().names);
        let of_asset = bands.filter(|((key, _), _)| key == name).map(|(_, band)| band.clone());
        let of_asset: Vec<_> = of_asset.collect();
        if of_asset.len() > 1 { of_asset } else { vec![name.clone()] }
    };
    params.names.iter().flat_map(expand).collect()
}

/// Refuses the parameter `name` if one of its bands does not exist.
pub(super) fn check_bands(name: &str, bands: &[u32], rasters: &RasterSource) -> Result<(), Error> {
    let layer = rasters.bands();
    let Some(band) = bands.iter().find(|&&band| {
        band as usize >= layer.names.len()
            || (Some(band) == layer.alpha && readable_alpha(rasters).is_none())
    }) else {
        return Ok(());
    };
    let count = if rasters.is_mosaic { layer.values().len() } else { layer.names.len() };
    let cause = format!("there is no band {}; the layer has {count}", u64::from(*band) + 1);
    Err(Error::parameter(name, cause))
}

/// The bands' descriptions and aliases, and then `red`, `green` and `blue` for those of a true-colour
/// image.
pub(super) fn band_names(rasters: &RasterSource) -> BandNames<'_> {
    let layer = rasters.bands();
    let described =
        layer.names.iter().map(|name| name.trim()).zip(0..).filter(|(name, _)| !name.is_empty());
    let colours = ["red", "green", "blue"].into_iter().zip(layer.true_colour.into_iter().flatten());
    let mut names: Vec<_> = described.collect();
    names.extend(rasters.model.aliases.iter().map(|(alias, band)| (&**alias, *band)));
    let unnamed: Vec<_> = colours
        .filter(|(colour, _)| !names.iter().any(|(name, _)| name.eq_ignore_ascii_case(colour)))
        .collect();
    names.extend(unnamed);
    let fields = rasters.model.bit_fields.iter();
    let bit_fields = fields.map(|(band, field)| (*band, &*field.name, field.bits())).collect();
    BandNames { bands: names, bit_fields, prefers_names: rasters.model.cube.is_some() }
}

/// The layer's alpha band, unless a file of a mosaic lacks one.
pub(super) fn readable_alpha(rasters: &RasterSource) -> Option<u32> {
    rasters.bands().alpha.filter(|_| rasters.model.all_have_alpha)
}

/// The index in `file` of a band of `layer`. A mosaic's files may order their named bands, colours
/// and alpha differently.
pub(super) fn band_in_file(band: u32, layer: &Bands, file: &Bands) -> u32 {
    let colour =
        || Some(file.true_colour?[layer.true_colour?.iter().position(|&colour| colour == band)?]);
    let named = || {
        let name = &layer.names[band as usize];
        let is_moved = !name.is_empty()
            && file.names.get(band as usize) != Some(name)
            && layer.names.iter().all(|name| file.names.contains(name));
        is_moved
            .then(|| file.names.iter().position(|other| other == name).map(|index| index as u32))?
    };
    named().or_else(colour).or(file.alpha.filter(|_| layer.alpha == Some(band))).unwrap_or_else(
        || {
            let among_values = band - u32::from(layer.alpha.is_some_and(|alpha| alpha < band));
            among_values + u32::from(file.alpha.is_some_and(|alpha| alpha <= among_values))
        },
    )
}
