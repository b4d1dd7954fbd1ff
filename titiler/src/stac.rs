//! `/stac`: the assets of an item. One asset is read as `/cog` reads it, and several as one scene.

use std::sync::Arc;

use tilery_catalogs::{Asset, Content, Item};
use tilery_decode::Raster;
use tilery_engine::{Error, NamedDocument, Ordered, ValueParams};
use tilery_geo::{Affine, Bounds, Crs, Placement, TileGrid};

use crate::area::{PixelGrid, transform_bounds};
use crate::info::{Info, InfoFeature, band_description};
use crate::measure::Summaries;
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::with_bands_replaced;
use crate::{Cog, Titiler};

/// The value of `assets` that stands for them all.
const ALL: &str = ":all:";
/// Each asset is a file to open.
const MAX_ASSETS: usize = 256;

/// One value of `assets`, such as `visual|bidx=3,2,1`.
#[derive(Debug, Default)]
struct Choice {
    /// The key of its part of a response.
    label: String,
    /// An index of the item's assets.
    asset: usize,
    /// Bands of the file, counted from 1. If empty, all but alpha.
    bidx: Vec<i64>,
    expression: Option<String>,
}

/// What `assets` asks for, in the parameters of `/cog`.
#[derive(Debug, Default)]
pub(crate) struct AssetBands {
    /// Replace the request's own `bidx` and `expression`.
    pub(crate) params: Vec<(&'static str, String)>,
    /// The description of each band that the request's expression counts.
    pub(crate) descriptions: Vec<String>,
}

fn item_of(document: &NamedDocument) -> Result<&Item, Error> {
    match &document.content {
        Content::Item(catalog) => Ok(&catalog.items[0]),
        _ => {
            Err(Error::Unusable("url: it names a catalog of another kind, not a STAC item".into()))
        }
    }
}

impl Choice {
    fn read_all(params: &QueryParams<'_>, item: &Item) -> Result<Vec<Self>, RequestError> {
        let whole = |(asset, described): (usize, &Asset)| Self {
            label: described.key.clone(),
            asset,
            ..Self::default()
        };
        let choices: Vec<_> = match params.all("assets").collect::<Vec<_>>()[..] {
            [Param { text: ALL, .. }] => item.assets.iter().enumerate().map(whole).collect(),
            ref listed => {
                listed.iter().map(|&param| Self::read(param, item)).collect::<Result<_, _>>()?
            }
        };
        if choices.len() > MAX_ASSETS {
            let cause = format!("there are {}, and the limit is {MAX_ASSETS}", choices.len());
            return Err(Error::parameter("assets", cause).into());
        }
        Ok(choices)
    }

    fn read(param: Param<'_>, item: &Item) -> Result<Self, RequestError> {
        let mut parts = param.text.split('|');
        let key = parts.next().unwrap_or_default();
        let asset = item.assets.iter().position(|asset| asset.key == key).ok_or_else(|| {
            let keys: Vec<_> = item.assets.iter().map(|asset| &*asset.key).collect();
            Error::NotFound(format!(
                "assets: \"{key}\" is not one of the item's rasters: {}",
                keys.join(", ")
            ))
        })?;
        let (mut choice, mut options) = (Self { asset, ..Self::default() }, Vec::new());
        let invalid = || {
            param.malformed("its options must be like |bidx=1,2 or |bands=red or |expression=b1")
        };
        for option in parts {
            // Labels are spelled as Python prints the options.
            match option.split_once('=').ok_or_else(invalid)? {
                ("bidx", list) => {
                    let numbers: Option<_> =
                        list.split(',').map(|text| text.trim().parse().ok()).collect();
                    choice.bidx = numbers.ok_or_else(invalid)?;
                    options.push(format!("indexes=[{list}]"));
                }
                ("bands", list) => {
                    let number = |name| band_number(&item.assets[asset], name);
                    choice.bidx = list.split(',').map(number).collect::<Result<_, _>>()?;
                    options.push(format!("bands=['{}']", list.replace(',', "','")));
                }
                ("expression", text) => {
                    choice.expression = Some(text.to_lowercase());
                    options.push(option.into());
                }
                _ => {}
            }
        }
        let options = options.join("&").replace(' ', "");
        choice.label =
            if param.text.contains('|') { format!("{key}|{options}") } else { key.into() };
        Ok(choice)
    }

    /// The file's bands that are read, counted from 0.
    fn bands(&self, raster: &Raster) -> Result<Vec<u32>, Error> {
        let count = raster.bands.names.len() as u32;
        let index = |&number: &i64| match ValueParams::band_index(number)? {
            index if index < count => Ok(index),
            _ => Err(Error::parameter(
                "assets",
                format_args!("\"{}\" has no band {number}", self.label),
            )),
        };
        match &self.bidx[..] {
            _ if self.expression.is_some() => Ok((0..count).collect()),
            [] => Ok(raster.bands.values()),
            numbers => numbers.iter().map(index).collect(),
        }
    }

    /// The request as one to `/cog` for this asset alone.
    fn as_file<'a>(&self, params: &QueryParams<'a>, item: &Item) -> QueryParams<'a> {
        let bidx = self.bidx.iter().map(|number| ("bidx", number.to_string()));
        let own = bidx.chain(self.expression.clone().map(|text| ("expression", text)));
        params.for_file(item.hrefs.get(self.asset)).with_bands(&own.collect::<Vec<_>>())
    }
}

fn band_number(asset: &Asset, name: &str) -> Result<i64, Error> {
    let mut names =
        asset.bands.iter().map(|band| [band.common_name.as_deref(), band.name.as_deref()]);
    let index = names.position(|names| names.contains(&Some(name)));
    index.map(|index| index as i64 + 1).ok_or_else(|| {
        Error::parameter(
            "assets",
            format_args!("the item lists no band \"{name}\" in \"{}\"", asset.key),
        )
    })
}

/// The grid that covers an item's assets at their finest resolution, if it states one CRS for them.
fn stated_grid(item: &Item) -> Option<Placement> {
    let grids =
        item.projections.iter().filter_map(|grid| Some((&grid.crs, grid.transform?, grid.size?)));
    let (crs, finest, _) = grids.clone().min_by(|a, b| a.1.a.abs().total_cmp(&b.1.a.abs()))?;
    let corners = grids.clone().flat_map(|(_, grid, (width, height))| {
        [grid.apply(0.0, 0.0), grid.apply(width.into(), height.into())]
    });
    let bounds = Bounds::around(corners).filter(|_| grids.clone().all(|grid| grid.0 == crs))?;
    let [width, height] =
        [(bounds.east - bounds.west) / finest.a, (bounds.north - bounds.south) / finest.e]
            .map(|side| side.abs().round().max(1.0) as u32);
    let transform = Affine::north_up(bounds, width, height);
    Placement::new(Crs::parse(crs.as_ref()?).ok()?, transform, width, height).ok()
}

impl Titiler {
    /// The document that `url` names, once the request is seen to have `assets`.
    async fn item_document(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<Arc<NamedDocument>, RequestError> {
        let url = params.url()?;
        params.required("assets")?;
        Ok(self.engine.catalog().document_at(url).await?)
    }

    /// The bands that `assets` names, as one raster.
    pub(crate) async fn open_assets(&self, params: &QueryParams<'_>) -> Result<Cog, RequestError> {
        let is_one_band_each = params.get("asset_as_band", Param::boolean)?.unwrap_or(false);
        let document = self.item_document(params).await?;
        let item = item_of(&document)?;
        let choices = Choice::read_all(params, item)?;
        let hrefs: Vec<_> = choices.iter().map(|choice| item.hrefs.get(choice.asset)).collect();
        let files =
            futures_util::future::try_join_all(hrefs.iter().map(|href| self.open_file(href)))
                .await?;
        // Each band of the result, as an expression over the bands that are read.
        let (mut read, mut outputs, mut descriptions) = (Vec::new(), Vec::new(), Vec::new());
        for (choice, file) in choices.iter().zip(&files) {
            let (raster, key) = (file.raster()?, &item.assets[choice.asset].key);
            let bands = choice.bands(raster)?;
            let first = if files.len() == 1 { 0 } else { read.len() as u32 };
            let name = |index: u32| format!("b{}", first + index + 1);
            let describe = |band| band_description(&raster.bands, band);
            let own: Vec<_> = match &choice.expression {
                Some(text) => {
                    let known = |index| (index < bands.len() as u32).then_some(index);
                    let parts = text.split(';').filter(|part| !part.trim().is_empty());
                    let output = |part| {
                        let formula = with_bands_replaced(part, |index| {
                            known(index).map_or("b0".into(), name)
                        });
                        (format!("({formula})"), with_bands_replaced(part, describe))
                    };
                    parts.map(output).collect()
                }
                None if files.len() == 1 => {
                    bands.iter().map(|&band| (name(band), describe(band))).collect()
                }
                None => {
                    (0..).zip(&bands).map(|(index, &band)| (name(index), describe(band))).collect()
                }
            };
            if is_one_band_each && own.len() > 1 {
                return Err(Error::parameter(
                    "asset_as_band",
                    format_args!("\"{key}\" has {} bands", own.len()),
                )
                .into());
            }
            for (output, description) in own {
                outputs.push(output);
                descriptions.push(if is_one_band_each {
                    key.clone()
                } else {
                    format!("{key}_{description}")
                });
            }
            read.extend(bands.into_iter().map(|band| (&file.rasters, band)));
        }
        let layer = match &files[..] {
            [file] => Arc::clone(&file.layer),
            _ => self.engine.catalog().layer_of_bands(params.url()?, &read).await?,
        };
        let params = band_params(params, &choices, &outputs)?;
        Ok(Cog { assets: Some(AssetBands { params, descriptions }), ..Cog::of(layer)? })
    }

    /// The keys of an item's rasters.
    pub async fn asset_keys(&self, params: &QueryParams<'_>) -> Result<Vec<String>, RequestError> {
        let document = self.engine.catalog().document_at(params.url()?).await?;
        Ok(item_of(&document)?.assets.iter().map(|asset| asset.key.clone()).collect())
    }

    /// What `/cog` answers for each asset, by the asset's label.
    async fn for_each_asset<'a, T>(
        &self,
        params: &QueryParams<'a>,
        answer: impl AsyncFn(QueryParams<'a>) -> Result<T, RequestError>,
    ) -> Result<Ordered<T>, RequestError> {
        let (document, mut answers) = (self.item_document(params).await?, Vec::new());
        let item = item_of(&document)?;
        for choice in Choice::read_all(params, item)? {
            if answers.iter().all(|(label, _)| *label != choice.label) {
                answers.push((choice.label.clone(), answer(choice.as_file(params, item)).await?));
            }
        }
        Ok(Ordered(answers))
    }

    /// Describes each asset.
    pub async fn asset_info(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<Ordered<Info>, RequestError> {
        self.for_each_asset(params, async |params| self.info(&params).await).await
    }

    /// Describes each asset, with the item's bounding box in `crs` as a geometry.
    pub async fn asset_info_feature(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<InfoFeature<Ordered<Info>>, RequestError> {
        let crs = params.get("crs", Param::crs)?.filter(|crs| *crs != Crs::wgs84());
        let (properties, document) =
            (self.asset_info(params).await?, self.item_document(params).await?);
        let item = item_of(&document)?;
        let bounds = match (stated_grid(item), crs) {
            (Some(grid), Some(crs)) => transform_bounds(grid.bounds(), [grid.crs(), &crs], "crs")?,
            (Some(grid), None) => grid.degrees(),
            (None, Some(crs)) => transform_bounds(item.bounds, [&Crs::wgs84(), &crs], "crs")?,
            (None, None) => item.bounds,
        };
        Ok(InfoFeature::new(bounds, properties))
    }

    /// The statistics of each asset's preview.
    pub async fn asset_statistics(
        &self,
        params: &QueryParams<'_>,
    ) -> Result<Ordered<Summaries>, RequestError> {
        self.for_each_asset(params, async |params| self.statistics(&params).await).await
    }

    /// An item's bounds in degrees, and its zooms if it states its pixel grid.
    pub(crate) async fn item_extent(
        &self,
        params: &QueryParams<'_>,
        grid: &TileGrid,
    ) -> Result<(Bounds, Option<[u8; 2]>), RequestError> {
        let document = self.item_document(params).await?;
        let item = item_of(&document)?;
        Ok(stated_grid(item).map_or((item.bounds, None), |placement| {
            let pixels = PixelGrid::of(&placement, *self.engine.limits(), grid.crs());
            (placement.degrees(), pixels.ok().map(|pixels| pixels.zooms(grid)))
        }))
    }
}

/// The `bidx` or `expression` that gives the request's result, where `outputs` are the assets' bands.
fn band_params(
    params: &QueryParams<'_>,
    choices: &[Choice],
    outputs: &[String],
) -> Result<Vec<(&'static str, String)>, Error> {
    let expression = params.last("expression").map(|param| param.text.to_lowercase());
    if let Some(text) = expression.filter(|text| !text.trim().is_empty()) {
        let beyond = std::cell::Cell::new(None);
        let output = |index: u32| {
            outputs.get(index as usize).cloned().unwrap_or_else(|| {
                beyond.set(Some(index + 1));
                String::new()
            })
        };
        let text = with_bands_replaced(&text, output);
        return beyond.get().map_or(Ok(vec![("expression", text)]), |number| {
            let cause = format!("it uses b{number}, and the assets have {} bands", outputs.len());
            Err(Error::parameter("expression", cause))
        });
    }
    Ok(match choices {
        _ if choices.iter().any(|choice| choice.expression.is_some()) => {
            vec![("expression", outputs.join(";"))]
        }
        [choice] => choice.bidx.iter().map(|number| ("bidx", number.to_string())).collect(),
        _ => Vec::new(),
    })
}
