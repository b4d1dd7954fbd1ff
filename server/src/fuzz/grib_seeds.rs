//! Small GRIB files of each grid and packing, from which fuzzing starts.

/// Every grid has 6 by 4 points.
const POINTS: u64 = 24;
const NOISE: [u8; 96] = *b"Any bytes will do as packed values, so these are text, which is long enough for 24 whole floats.";
/// A bitmap in which half of the points are present.
const HALF: [u8; 3] = [0xf0, 0xaa, 0x3c];

/// A number's first octet, its length and its value.
type Number = (usize, usize, u64);

/// `len` bytes with these numbers in them, and then `data`.
fn octets(len: usize, numbers: &[Number], data: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for &(octet, len, value) in numbers {
        bytes[octet - 1..][..len].copy_from_slice(&value.to_be_bytes()[8 - len..]);
    }
    [&bytes, data].concat()
}

pub(super) fn files() -> Vec<Vec<u8>> {
    let mut files = edition1();
    files.extend(edition2());
    files.push([b"HTXA50 KWBC 011200\r\r\n", &files[0][..], &[0; 9], &files[5]].concat());
    files
}

fn edition1() -> Vec<Vec<u8>> {
    let section = |len: usize, numbers: &[Number], data: &[u8]| {
        octets(len, &[numbers, &[(1, 3, (len + data.len()) as u64)]].concat(), data)
    };
    let message = |grid: Vec<u8>, bitmap: &[u8], data: Vec<u8>| {
        let flags = if bitmap.is_empty() { 0x80 } else { 0xc0 };
        let what = [(4, 2, 0x8062), (8, 1, flags), (9, 2, 0x8264), (11, 2, 500)];
        let when = [(13, 3, 0x18_011f), (18, 4, 0x0100_0604), (25, 1, 21)];
        let body = [&section(28, &[&what[..], &when].concat(), &[]), &grid, bitmap, &data, b"7777"]
            .concat();
        octets(8, &[(1, 4, 0x4752_4942), (5, 3, body.len() as u64 + 8), (8, 1, 1)], &body)
    };
    let grid = |numbers: &[Number], rows: &[u8]| {
        section(42, &[&[(7, 2, 6), (9, 2, 4), (11, 3, 59_444)], numbers].concat(), rows)
    };
    let regular = || grid(&[(18, 3, 30_000), (21, 3, 50_000)], &[]);
    let reduced =
        [(5, 2, 0x2b04), (7, 2, 0xffff), (18, 3, 0x80_0000 + 59_444), (21, 3, 315_000), (26, 2, 2)];
    let lambert =
        [(6, 1, 3), (21, 3, 9000), (24, 3, 9000), (28, 1, 0x40), (29, 3, 50_000), (32, 3, 60_000)];
    let simple = || section(11, &[(7, 4, 0x4210_0000), (11, 1, 12)], &NOISE[..36]);
    // Differences of order 2, and then two groups of 11 values of 3 and 0 bits.
    let second_order =
        [(4, 1, 0x50), (11, 1, 8), (14, 1, 0x1e), (17, 2, 2), (22, 2, 0x0808), (26, 1, 8)];
    let groups = [5, 6, 0x81, 3, 0, 11, 11, 1, 2, 1, 2, 3, 4, 5];
    vec![
        message(regular(), &section(6, &[], &HALF), simple()),
        message(grid(&reduced, &[0, 4, 0, 8, 0, 8, 0, 4]), &[], simple()),
        message(grid(&lambert, &[]), &[], simple()),
        message(regular(), &[], section(26, &second_order, &groups)),
    ]
}

fn edition2() -> Vec<Vec<u8>> {
    let section = |number: u64, len: usize, numbers: &[Number], data: &[u8]| {
        octets(len, &[numbers, &[(1, 4, (len + data.len()) as u64), (5, 1, number)]].concat(), data)
    };
    let message = |sections: &[Vec<u8>]| {
        let identification = section(1, 21, &[(6, 2, 7), (13, 2, 2024), (15, 2, 0x011f)], &[]);
        let body = [&identification, &sections.concat(), &b"7777"[..]].concat();
        octets(16, &[(1, 4, 0x4752_4942), (8, 1, 2), (9, 8, body.len() as u64 + 16)], &body)
    };
    let grid = |template: u64, numbers: &[Number]| {
        let common = [(7, 4, POINTS), (13, 2, template), (15, 1, 6), (31, 4, 6), (35, 4, 4)];
        section(3, 84, &[&common, numbers].concat(), &[])
    };
    let degrees = |template, scanning| {
        let (first, last) = if scanning & 0x40 == 0 { (47, 56) } else { (56, 47) };
        grid(
            template,
            &[(first, 4, 50_000_000), (last, 4, 9), (60, 4, 9_000_000), (72, 1, scanning)],
        )
    };
    let metres = [(39, 4, 40_000_000), (48, 4, 60_000_000), (56, 4, 9_000_000), (60, 4, 9_000_000)];
    let product = |template: u64, numbers: &[Number]| {
        let common =
            [(8, 2, template), (18, 1, 1), (19, 4, 6), (23, 1, 100), (25, 4, 85_000), (29, 1, 255)];
        section(4, 71, &[&common, numbers].concat(), &[])
    };
    let values = |template: u64, count: u64, numbers: &[Number], bitmap: &[u8], data: &[u8]| {
        let packing = section(
            5,
            49,
            &[&[(6, 4, count), (10, 2, template), (20, 1, 8)], numbers].concat(),
            &[],
        );
        [packing, section(6, 5, &[], bitmap), section(7, 5, &[], data)].concat()
    };
    let field = |grid, template, numbers: &[Number], data: &[u8]| {
        message(&[grid, product(0, &[]), values(template, POINTS, numbers, &[255], data)])
    };
    // Three groups of 8 values, with missing ones and differences of order 2.
    let complex = [(23, 1, 1), (32, 4, 3), (37, 1, 2), (38, 4, 8), (43, 4, 8), (48, 2, 0x0202)];
    let ccsds = [(22, 1, 14), (23, 1, 8), (24, 2, 2)];
    vec![
        field(degrees(0, 0), 0, &[], &NOISE),
        field(degrees(1, 0xf0), 3, &complex, &NOISE),
        field(grid(20, &metres), 4, &[(12, 1, 1)], &NOISE),
        field(
            grid(30, &[&metres[..], &[(66, 4, 30_000_000), (70, 4, 60_000_000)]].concat()),
            42,
            &ccsds,
            &[0x55; 20],
        ),
        field(
            grid(10, &[(48, 4, 20_000_000), (65, 4, 9_000_000), (69, 4, 9_000_000)]),
            40,
            &[],
            &codestream(),
        ),
        field(grid(140, &metres), 200, &[(12, 1, 8), (13, 2, 3)], &[1, 15, 0, 2, 14]),
        message(&[
            degrees(0, 0x40),
            product(11, &[(36, 1, 1), (38, 4, 0x07e8_0201), (50, 1, 1)]),
            values(61, POINTS / 2, &[], &[&[0], &HALF[..]].concat(), &NOISE),
            product(9, &[(37, 1, 1), (44, 4, 254), (62, 1, 1), (63, 4, 3)]),
            values(0, POINTS / 2, &[], &[254], &NOISE),
        ]),
    ]
}

/// JPEG 2000 with no wavelet levels, whose one packet is empty.
fn codestream() -> Vec<u8> {
    let size = [
        (1, 4, 0xff4f_ff51),
        (5, 2, 41),
        (9, 4, 6),
        (13, 4, 4),
        (25, 4, 6),
        (29, 4, 4),
        (41, 5, 0x0107_0101),
    ];
    let coding = b"\xff\x52\0\x0c\0\0\0\x01\0\0\x04\x04\0\x01\xff\x5c\0\x04\x40\x40";
    let tile = b"\xff\x90\0\x0a\0\0\0\0\0\x0f\0\x01\xff\x93\0\xff\xd9";
    octets(45, &size, &[&coding[..], tile].concat())
}
