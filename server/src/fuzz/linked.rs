//! Seeds and targets for the files that name other files: VRTs, STAC and MosaicJSON.

use std::sync::Arc;

use tilery_catalogs::{Catalog, CatalogError, Content, Links, Reader, Search};
use tilery_config::{Lease, Limits};
use tilery_decode::{OpenOptions, Raster, Source, Vrt};
use tilery_geo::Bounds;

use super::seeds;
use super::targets::{as_file, decodes};

const VRT: &str = r#"<VRTDataset rasterXSize="40" rasterYSize="30"><SRS>EPSG:4326</SRS>
<GeoTransform>10, 0.1, 0, 42, 0, -0.1</GeoTransform>
<VRTRasterBand dataType="Int16"><NoDataValue>-1</NoDataValue><Description>a</Description>
<SimpleSource><SourceFilename>a.tif</SourceFilename></SimpleSource>
<ComplexSource><SourceFilename>b.tif</SourceFilename><SourceBand>1</SourceBand>
<SrcRect xOff="-2" yOff="1.5" xSize="32" ySize="8"/><DstRect xOff="9" yOff="3" xSize="20" ySize="40"/>
<NODATA>3</NODATA><ScaleRatio>2</ScaleRatio><LUT>0:1,9:7</LUT></ComplexSource></VRTRasterBand>
<VRTRasterBand dataType="Float32"><ComplexSource><SourceFilename>a.tif</SourceFilename>
<UseMaskBand>1</UseMaskBand><Exponent>2</Exponent><SrcMin>0</SrcMin><SrcMax>9</SrcMax>
<DstMin>1</DstMin><DstMax>5</DstMax></ComplexSource></VRTRasterBand>
<MaskBand><VRTRasterBand><SimpleSource><SourceFilename>a.tif</SourceFilename>
<SourceBand>mask,1</SourceBand></SimpleSource></VRTRasterBand></MaskBand></VRTDataset>"#;

const ITEM: &str = r#"{"type":"Feature","stac_version":"1.1.0","id":"a","bbox":[170,1,190,2],
"properties":{"datetime":"2021-07-04T10:00:00Z","eo:cloud_cover":7,"proj:code":"EPSG:32633"},
"assets":{"red":{"href":"../é.tif","proj:shape":[9,8],"proj:transform":[1,0,5,0,-1,9],
"bands":[{"name":"B4","raster:scale":0.1,"nodata":"nan","data_type":"uint16"}]},
"scl":{"href":"/vsis3/b/c","type":"image/jp2","raster:bands":[{"offset":-1,
"classification:classes":[{"value":3,"name":"x","color_hint":"00ff7f"}]}]}}}"#;

const CATALOGS: [&str; 3] = [
    r#"{"type":"Collection","stac_version":"1.0.0","item_assets":{"red":{"roles":["data"]}},
"links":[{"rel":"item","href":"a/b.json"},{"rel":"child","href":"c.json"}]}"#,
    r#"{"type":"Catalog","stac_version":"1.0.0","conformsTo":["x/item-search#sort"],
"links":[{"rel":"search","href":"search","method":"GET"}]}"#,
    r#"{"mosaicjson":"0.0.3","minzoom":2,"bounds":[-9,1,9,5],"asset_prefix":"x/",
"tiles":{"03":["a","b"],"12":["b","a","c"],"31":["c"]}}"#,
];

pub(super) fn vrts() -> Vec<Vec<u8>> {
    vec![VRT.into()]
}

pub(super) fn catalogs() -> Vec<Vec<u8>> {
    let lists = [format!(r#"{{"features":[{ITEM}]}}"#), format!("{ITEM}\n{ITEM}")];
    CATALOGS.into_iter().chain([ITEM]).map(Into::into).chain(lists.map(Into::into)).collect()
}

/// Opens a VRT whose every file is the same small TIFF.
pub(super) fn vrt(bytes: &[u8]) -> bool {
    let options = OpenOptions::default();
    as_file(&seeds::tiffs()[0], |tiff| {
        let file = Source::new(tiff).and_then(|source| Raster::open(&source, &options));
        let file = Arc::new(file.expect("a valid TIFF"));
        as_file(bytes, |path| {
            let vrt = Source::new(path).and_then(|source| Vrt::parse(&source, &options.limits));
            let open = |vrt: Vrt| {
                let files = vec![file; vrt.files().len()];
                vrt.open(files, &options)
            };
            vrt.and_then(open).is_ok_and(|raster| decodes(&raster))
        })
    })
}

/// Answers every link with the same item.
struct SameItem;

impl Links for SameItem {
    type Error = CatalogError;

    fn read_all(&self, hrefs: &[&str]) -> Result<Vec<Result<Vec<u8>, String>>, CatalogError> {
        Ok(vec![Ok(ITEM.into()); hrefs.len()])
    }
}

/// Reads the bytes as a catalog. If they are an API's landing page, each search finds one item.
pub(super) fn catalog(bytes: &[u8]) -> bool {
    let (limits, lease) = (&Limits::default(), &Lease::default());
    let reader = Reader { limits, lease, reads_item_lists: true };
    let check = |catalog: &Catalog| {
        for item in &catalog.items {
            assert_eq!(item.hrefs.iter().count(), item.assets.len());
            assert!(item.bounds.west.abs().max(item.bounds.east.abs()) <= 180.0);
        }
    };
    match reader.read(bytes.into(), Some("https://host/a/b.json"), &SameItem) {
        Ok(Content::Item(catalog) | Content::Items(catalog)) => check(&catalog),
        Ok(Content::Mosaic(mosaic)) => {
            check(&mosaic.catalog);
            let world = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
            assert!(mosaic.tiles_in(world).len() <= mosaic.quadkeys().count());
        }
        Ok(Content::Api(api)) => {
            let send = |_: &_| Ok::<_, CatalogError>(ITEM.into());
            let found = api.search(&Search::default(), (None, Some(0..9)), (reader, 9), send);
            return found.inspect(|found| check(&found.catalog)).is_ok();
        }
        Err(_) => return false,
    }
    true
}
