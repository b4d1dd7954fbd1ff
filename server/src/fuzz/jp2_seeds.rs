//! Small JPEG 2000 files, from which fuzzing starts. Any bytes decode as a code-block, so these
//! need no encoder.

use super::seeds;

/// Three tiles across and down, and large enough to have an overview.
const SIDE: u32 = 136;
const TILE_SIDE: u32 = 64;
const TILES: u16 = 9;
const GEOJP2_UUID: u128 = 0xb14b_f8bd_083d_4b43_a5ae_8cd7_d5a6_ce03;
const GML: &str = r#"<RectifiedGrid><origin><Point srsName="urn:ogc:def:crs:EPSG::4326">
<pos>42 10</pos></Point></origin><offsetVector>0 0.1</offsetVector>
<offsetVector>-0.1 0</offsetVector></RectifiedGrid>"#;

/// How a seed's codestream is coded.
struct Variant {
    /// Each component's bit depth less one, and its subsampling across and down.
    components: &'static [[u8; 3]],
    progression: u8,
    is_reversible: bool,
    has_colour_transform: bool,
    /// Whether it has TLM and PLT segments.
    has_lengths: bool,
}

pub(super) fn files() -> Vec<Vec<u8>> {
    let grey = Variant {
        components: &[[14, 1, 1]],
        progression: 0,
        is_reversible: true,
        has_colour_transform: false,
        has_lengths: true,
    };
    let indexed = Variant { components: &[[7, 1, 1]], progression: 3, has_lengths: false, ..grey };
    let rgb = Variant {
        components: &[[7, 1, 1]; 3],
        progression: 2,
        is_reversible: false,
        has_colour_transform: true,
        ..indexed
    };
    let ycbcr = Variant { components: &[[7, 1, 1], [7, 2, 2], [7, 2, 2], [0, 1, 1]], ..grey };
    let instance = [jp2_box(*b"lbl ", b"gml.root-instance"), jp2_box(*b"xml ", GML.as_bytes())];
    let gml = jp2_box(*b"asoc", &jp2_box(*b"asoc", &instance.concat()));
    let geojp2 = jp2_box(*b"uuid", &[&GEOJP2_UUID.to_be_bytes()[..], &seeds::tiffs()[1]].concat());
    let colour = |space| jp2_box(*b"colr", &[1, 0, 0, 0, 0, 0, space]);
    let file = |header: Vec<u8>, georeference: &[u8], variant| {
        let (signature, header) = (jp2_box(*b"jP  ", b"\r\n\x87\n"), jp2_box(*b"jp2h", &header));
        [&signature, &header, georeference, &jp2_box(*b"jp2c", &codestream(variant))].concat()
    };
    vec![
        file(colour(17), &gml, &grey),
        file(jp2_box(*b"pclr", &[0, 2, 3, 7, 7, 7, 1, 2, 3, 4, 5, 6]), &geojp2, &indexed),
        file(colour(16), &gml, &rgb),
        file([colour(18), jp2_box(*b"cdef", &[0, 1, 0, 3, 0, 1, 0, 0])].concat(), &gml, &ycbcr),
    ]
}

fn jp2_box(kind: [u8; 4], content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32 + 8).to_be_bytes(), &kind, content].concat()
}

fn segment(marker: u8, content: &[u8]) -> Vec<u8> {
    [&[0xff, marker], &(content.len() as u16 + 2).to_be_bytes(), content].concat()
}

/// One wavelet level, one layer, and one code-block in each subband.
fn codestream(variant: &Variant) -> Vec<u8> {
    let &Variant { components, progression, is_reversible, has_colour_transform, has_lengths } =
        variant;
    let sizes = [SIDE, SIDE, 0, 0, TILE_SIDE, TILE_SIDE, 0, 0].map(u32::to_be_bytes);
    let size =
        [&[0, 0], sizes.as_flattened(), &[0, components.len() as u8], components.as_flattened()];
    let coding =
        [0, progression, 0, 1, has_colour_transform.into(), 1, 4, 4, 0, is_reversible.into()];
    let steps: &[u8] = if is_reversible { &[0x40, 64, 72, 72, 80] } else { &[0x41, 64, 0] };
    let packets: Vec<_> =
        [1, 3].iter().flat_map(|&subbands| vec![packet(subbands); components.len()]).collect();
    let lengths: Vec<_> =
        [0].into_iter().chain(packets.iter().map(|packet| packet.len() as u8)).collect();
    let optional = |segment| if has_lengths { segment } else { Vec::new() };
    let body = [optional(segment(0x58, &lengths)), vec![0xff, 0x93], packets.concat()].concat();
    let len = (body.len() as u32 + 12).to_be_bytes();
    let mut bytes = [
        vec![0xff, 0x4f],
        segment(0x51, &size.concat()),
        segment(0x52, &coding),
        segment(0x5c, steps),
        optional(segment(0x55, &[vec![0, 0x40], len.repeat(TILES.into())].concat())),
    ]
    .concat();
    for tile in 0..TILES {
        bytes.extend(segment(0x90, &[&tile.to_be_bytes()[..], &len, &[0, 1]].concat()));
        bytes.extend(&body);
    }
    bytes.extend([0xff, 0xd9]);
    bytes
}

fn packet(subbands: usize) -> Vec<u8> {
    // Included; no zero bit-planes; four passes; no longer length field; six bytes.
    let block = ["1", "1", "1101", "0", "00110"].concat();
    let bits = format!("1{}", block.repeat(subbands));
    let byte =
        |bits: &[u8]| (0..).zip(bits).fold(0, |byte, (at, bit)| byte | (bit & 1) << (7 - at));
    bits.as_bytes().chunks(8).map(byte).chain(b"pixels".repeat(subbands)).collect()
}
