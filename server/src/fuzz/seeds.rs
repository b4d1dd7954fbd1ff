//! Small valid inputs, from which fuzzing starts.

use tilery_decode::{Description, Nodata, SampleType};
use tilery_geo::{Crs, GeoKeys};
use tilery_render::{RasterBuffer, RasterShape, encode_cog};

use super::targets::{SIDE, geotransform};

const CRS_DEFINITIONS: [&str; 8] = [
    "EPSG:4326",
    "urn:ogc:def:crs:EPSG::32633",
    "+proj=lcc +lat_1=33 +lat_2=45 +lat_0=39 +lon_0=-96 +ellps=GRS80 +units=us-ft",
    "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996 +x_0=400000 +ellps=airy +towgs84=446,-125,542",
    "+proj=stere +lat_0=90 +lat_ts=70 +lon_0=-45 +a=6378273 +b=6356889.449",
    "+proj=laea +lat_0=52 +lon_0=10 +R=6371007 +pm=paris",
    "+proj=omerc +lat_0=4 +lonc=115 +alpha=53 +gamma=53 +k=0.99984 +ellps=GRS80",
    r#"PROJCS["a",GEOGCS["b",DATUM["c",SPHEROID["d",6378137,298.257]],PRIMEM["e",0],
UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],
PARAMETER["central_meridian",15],PARAMETER["scale_factor",0.9996],UNIT["metre",1]]"#,
];

fn owned(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

fn keys_of(crs: &str) -> GeoKeys {
    Crs::parse(crs).expect("a known CRS").to_geokeys()
}

pub(super) fn crs_definitions() -> Vec<Vec<u8>> {
    let others = owned(&[
        "ESRI:54009",
        "Projection STATEPLANE\nZone 3326\nDatum NAD27\nUnits FEET\n",
        "Projection ALBERS\nSpheroid GRS80\nParameters\n29 30 0 /* a\n45 30 0\n-96\n23\n0\n0\n",
        r#"{"type":"GeographicCRS","datum":{"name":"a","ellipsoid":{"radius":6371000}}}"#,
    ]);
    [owned(&CRS_DEFINITIONS), others].concat()
}

/// One grid in each format: NTv2 with a nested subgrid, CTable2 and GeoTIFF.
pub(super) fn shift_grids() -> Vec<Vec<u8>> {
    let record = |label: &str, value: [u8; 8]| [format!("{label:8}").as_bytes(), &value].concat();
    let count = |label, count: u64| record(label, count.to_le_bytes());
    let subgrid = |name, parent, side: f64| {
        let extent = [0.0, side, 0.0, side, side, side].map(|at| record("", at.to_le_bytes()));
        let names = [record("SUB_NAME", name), record("PARENT", parent), vec![0; 32]];
        [names.concat(), extent.concat(), count("GS_COUNT", 4), vec![60; 64]].concat()
    };
    let ntv2 = [
        [count("NUM_OREC", 11), count("NUM_SREC", 11), count("NUM_FILE", 2)].concat(),
        [record("GS_TYPE", *b"SECONDS "), vec![0; 7 * 16]].concat(),
        subgrid(*b"COARSE  ", *b"NONE    ", 7200.0),
        subgrid(*b"FINE    ", *b"COARSE  ", 3600.0),
    ];
    let radians = [0.1_f64, 0.8, 0.01, 0.01].map(f64::to_le_bytes).concat();
    let ctable2 =
        [format!("{:96}", "CTABLE V2.0").as_bytes(), &radians, &[2, 0, 0, 0, 2], &[0; 59]].concat();
    let mut offsets = RasterBuffer::new(RasterShape::new((SIDE, SIDE), 2, SampleType::F32));
    offsets.parts_mut::<f32>().1.fill(255);
    let georeference = Some((geotransform(), keys_of("EPSG:4326")));
    let tiff = encode_cog(&Description { georeference, ..Description::default() }, &[&offsets]);
    vec![ntv2.concat(), ctable2, tiff]
}

pub(super) fn geokeys() -> Vec<Vec<u8>> {
    let packed = |GeoKeys { directory, doubles, ascii }| {
        let mut bytes = vec![(directory.len() / 4) as u8, doubles.len() as u8];
        bytes.extend(directory.into_iter().flat_map(u16::to_le_bytes));
        bytes.extend(doubles.into_iter().flat_map(f64::to_le_bytes));
        bytes.extend(ascii.bytes());
        bytes
    };
    CRS_DEFINITIONS.map(keys_of).map(packed).into()
}

pub(super) fn tiffs() -> Vec<Vec<u8>> {
    let placed = |crs: usize| Description {
        georeference: Some((geotransform(), keys_of(CRS_DEFINITIONS[crs]))),
        ..Description::default()
    };
    let files = [
        (Description { rgb: true, ..placed(0) }, 3, SampleType::U8),
        (Description { nodata: Some(Nodata::Float(-9.0)), ..placed(1) }, 1, SampleType::F32),
        (Description { rgb: true, alpha: true, ..placed(2) }, 4, SampleType::U16),
        (Description { palette: Some([[9; 4]; 2].into()), ..placed(3) }, 1, SampleType::U8),
    ];
    let file = |(description, bands, sample)| {
        let levels = [SIDE, SIDE / 2].map(|side| {
            let mut buffer = RasterBuffer::new(RasterShape::new((side, side), bands, sample));
            let (values, alpha) = buffer.parts_mut::<u8>();
            values[..40].fill(1);
            alpha[1..].fill(255);
            buffer
        });
        encode_cog(&description, &levels.each_ref())
    };
    files.map(file).into()
}

pub(super) fn sidecars() -> Vec<Vec<u8>> {
    let gcp = |index: u32| {
        let (column, row) = (index % 3 * 8, index / 3 * 8);
        let (x, y) = (10 + column + row * row / 64, 50 - row);
        format!(r#"<GCP Pixel="{column}" Line="{row}" X="{x}" Y="{y}"/>"#)
    };
    let gcps: String = (0..9).map(gcp).collect();
    let doubles =
        |list: &str| format!("<Double>{}</Double>", list.replace(' ', "</Double><Double>"));
    let [source, target] = ["0 0 9 0 9 -9 0 -9", "179 9 -179 9 -178 7 179 7"].map(doubles);
    owned(&[
        &format!(r#"<PAMDataset><GCPList Projection="EPSG:4326">{gcps}</GCPList></PAMDataset>"#),
        &format!(
            "<GeodataXform><SpatialReference><WKID>4326</WKID></SpatialReference>\
         <SourceGCPs>{source}</SourceGCPs><TargetGCPs>{target}</TargetGCPs></GeodataXform>"
        ),
        "Definition Table\n Type \"RASTER\"\n (0,90) (0,0) Label \"a\",\n (90,90) (9,0) Label \"b\",\n \
         (0,0) (0,9) Label \"c\"\n CoordSys Earth Projection 8, 104, \"m\", 15, 0, 0.9996, 500000, 0\n",
    ])
}

pub(super) fn lzw() -> Vec<Vec<u8>> {
    use weezl::{BitOrder, encode::Encoder};
    let pixels = |kinds: u32| (0..SIDE * SIDE).map(|at| (at * at / 7 % kinds) as u8).collect();
    let streams = [1, 5, 251].map(pixels).map(|pixels: Vec<u8>| {
        [Encoder::with_tiff_size_switch(BitOrder::Msb, 8), Encoder::new(BitOrder::Lsb, 8)]
            .map(|mut encoder| encoder.encode(&pixels).expect("any bytes can be encoded"))
    });
    streams.concat()
}

pub(super) fn wkb() -> Vec<Vec<u8>> {
    let geometry = |words: &[u32], numbers: &[f64]| {
        let mut bytes = vec![1];
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        bytes
    };
    let point = geometry(&[1], &[1.0, 2.0]);
    let line = geometry(&[1002, 2], &[0.0, 0.0, 5.0, 1.0, 1.0, 5.0]);
    let polygon = geometry(&[3, 1, 4], &[0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    let arc = geometry(&[8, 3], &[0.0, 0.0, 1.0, 1.0, 2.0, 0.0]);
    let many = |code, members: &[&[u8]]| {
        [geometry(&[code, members.len() as u32], &[]), members.concat()].concat()
    };
    vec![
        geometry(&[1 | 1 << 29, 4326], &[1.0, 2.0]),
        [&[0, 0, 0, 0, 1][..], &1_f64.to_be_bytes(), &2_f64.to_be_bytes()].concat(),
        many(4, &[&point, &point]),
        many(12, &[&many(10, &[&many(9, &[&arc, &line]), &arc]), &polygon]),
        many(7, &[&line, &many(6, &[&polygon]), &many(7, &[&point])]),
    ]
}

pub(super) fn csv() -> Vec<Vec<u8>> {
    owned(&[
        "name,lon,lat,n\na,11,41,1\nb,11.5,41.5,2.5\n",
        "Title\nname;lon;lat;n\n\"Zü\nrich\";8,5;47°22'N;1.234,5\nBern;7;46;-\nTotal;;;9\n",
        "\u{feff}X\tY\twhen\tis\r\n1e0\t-2\t2020-01-31\ttrue\r\n3\t4\t\tfalse\r\n",
        "id|wkt\n1|SRID=4326;MULTIPOLYGON Z (((0 0 1,1 0 1,1 1 1)),EMPTY)\n2|POINT(1 2)\n",
        "id,geom\n007,\"GEOMETRYCOLLECTION(LINESTRING(0 0,1 1),MULTIPOINT((1 2),3 4))\"\n",
        "wkt\n\"CURVEPOLYGON(COMPOUNDCURVE(CIRCULARSTRING(0 0,1 1,2 0),(2 0,0 0)))\"\nPOINT(1)\n",
        "name;position\na;(35.7, 139.7)\nb;47°22'N 8°32'E\nc;unknown\n\"d;1.5 2.5\n",
    ])
}

pub(super) fn kml() -> Vec<Vec<u8>> {
    owned(&[
        r##"<?xml version="1.0" encoding="latin1"?><kml><Document><Schema id="s">
<SimpleField name="n" type="int"/></Schema><Folder><name>a</name><Placemark id="p">
<description><![CDATA[<b>]]>&amp;&#233;<br></description><ExtendedData><Data name="d"><value>1</value>
</Data><SchemaData schemaUrl="#s"><SimpleData name="n">2</SimpleData></SchemaData></ExtendedData>
<Point><coordinates>1, 2,3</coordinates></Point></Placemark></Folder></Document></kml>"##,
        "<kml><Placemark><MultiGeometry><Polygon><outerBoundaryIs><LinearRing><coordinates>0,0 1,0 \
         1,1</coordinates></LinearRing></outerBoundaryIs></Polygon><gx:Track><when>2020</when>\
         <gx:coord>1 2 3</gx:coord></gx:Track></MultiGeometry></Placemark><GroundOverlay/>\
         <NetworkLink><Link><href>a.kml</href></Link></NetworkLink></kml>",
    ])
}

pub(super) fn gpx() -> Vec<Vec<u8>> {
    owned(&[
        r#"<gpx version="1.1"><wpt lat="1" lon="2"><ele>3</ele><link href="a"><text>b</text></link>
<extensions><x:n>4</x:n></extensions></wpt><rte><name>r</name><rtept lat="1" lon="2"/></rte></gpx>"#,
        r#"<gpx version="1.0"><trk><number>1</number><trkseg><trkpt lat="1" lon="2"/>
<trkpt lat="3" lon="4"><time>2020-01-31T00:00:00Z</time></trkpt></trkseg></trk></gpx>"#,
    ])
}

pub(super) fn topojson() -> Vec<Vec<u8>> {
    owned(&[
        r#"{"type":"Topology","transform":{"scale":[0.5,2],"translate":[1,2]},"objects":{"a":{
"type":"GeometryCollection","geometries":[{"type":"MultiPolygon","arcs":[[[0,-2]]],"id":7},
{"type":"Point","coordinates":[1,2],"properties":{"n":1}},{"type":null}]}},
"arcs":[[[0,0],[1,0],[0,1]],[[0,0],[1,1]]]}"#,
        r#"{"arcs":[[[0,0],[1,1]]],"objects":{"a":{"type":"LineString","arcs":[0,-1]},
"b":{"type":"MultiPoint","coordinates":[[1,2]]}},"type":"Topology"}"#,
    ])
}

pub(super) fn expressions() -> Vec<Vec<u8>> {
    owned(&[
        "(b2-b1)/(b2+b1); b3**2.5 // 3 % -2",
        "where((b1 > 5) & ~(b2 != 2), log10(b1), arctan2(b1, 1e-3))",
        "(b1 >> 1) | (1 << 3)",
        "n >= 18446744073709551615 and not `is` or `a name` == 'Zü'",
        "gamma rg 1.5, sigmoidal rgb 6 0.4, saturation 1.2",
    ])
}

pub(super) fn wmts() -> Vec<Vec<u8>> {
    let tile = "?SERVICE=WMTS&Version=1.0.0&Style=default&TileMatrixSet=WebMercatorQuad\
                &TileMatrix=6&TileRow=23&TileCol=33";
    owned(&[
        "?service=WMTS&request=GetCapabilities&AcceptVersions=1.0.0&Sections=Contents,Themes",
        "/1.0.0/WMTSCapabilities.xml",
        &format!("{tile}&request=GetTile&Layer=r&Format=image/png&bidx=1&rescale=0,9"),
        &format!("{tile}&request=GetTile&Layer=r,v&Format=image%2Fjpeg&v.opacity=0.5"),
        &format!("{tile}&request=GetFeatureInfo&Layer=v&I=244&J=255&InfoFormat=text/html"),
        "/1.0.0/v/default/WorldCRS84Quad/5/8/33.png?attribute=n&colormap_name=magma&filter=n%3E1",
        "/1.0.0/r/default/WebMercatorQuad/6/23/33.tif?expression=b1*2&resampling=cubic",
        "/1.0.0/r/default/WebMercatorQuad/6/23/33/250/250.json",
    ])
}
