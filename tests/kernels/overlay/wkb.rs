//! WKB that the device decodes gives the CPU's columns, and it skips all else.

use fastrand::Rng;
use tilery_config::Limits;
use tilery_gpu::Fallback;
use tilery_vector::{DecodedWkb, GeometryType, Shapes, WkbDecoder, read_wkb_column};

use super::rig::ColumnRig;

crate::tests![fn():
    wkb_of_every_type_and_dialect_is_decoded,
    wkb_that_is_damaged_is_skipped_or_read_as_on_the_cpu,
    wkb_that_is_too_large_is_left_to_the_cpu,
];

const MEMORY: usize = 8 << 20;

/// Appends a geometry with a type's code, in a random byte order and dialect.
fn write(rng: &mut Rng, code: u32, out: &mut Vec<u8>) {
    let (is_big_endian, has_z, has_m, has_srid) = (rng.bool(), rng.bool(), rng.bool(), rng.bool());
    let put = |bytes: &[u8], out: &mut Vec<u8>| {
        let start = out.len();
        out.extend(bytes);
        if is_big_endian {
            out[start..].reverse();
        }
    };
    let [z, m] = [has_z, has_m].map(u32::from);
    let word =
        if has_srid { code | z << 31 | m << 30 | 1 << 29 } else { code + 1000 * (z + 2 * m) };
    out.push((!is_big_endian).into());
    put(&word.to_le_bytes(), out);
    if has_srid {
        put(&4326_u32.to_le_bytes(), out);
    }
    let count = |rng: &mut Rng, max: u32, out: &mut Vec<u8>| {
        let count = rng.u32(..=max);
        put(&count.to_le_bytes(), out);
        count
    };
    // With so few values, many rings are closed and many are not.
    let point = |rng: &mut Rng, is_empty: bool, out: &mut Vec<u8>| {
        for _ in 0..2 + z + m {
            let value = if is_empty { f64::NAN } else { [0.0, -0.0, 0.1, -7e300][rng.usize(..4)] };
            put(&value.to_le_bytes(), out);
        }
    };
    let path = |rng: &mut Rng, out: &mut Vec<u8>| {
        (0..count(rng, 6, out)).for_each(|_| point(rng, false, out));
    };
    match code {
        1 => {
            let is_empty = rng.u8(..4) == 0;
            point(rng, is_empty, out);
        }
        2 => path(rng, out),
        3 => (0..count(rng, 3, out)).for_each(|_| path(rng, out)),
        _ => (0..count(rng, 3, out)).for_each(|_| write(rng, (code - 3).min(3), out)),
    }
}

/// Cells of the types up to `max_code`, and null ones.
fn random_cells(rng: &mut Rng, count: usize, max_code: u32) -> Vec<Vec<u8>> {
    let cell = |_| {
        let (code, mut out) = (rng.u32(..=max_code), Vec::new());
        if code > 0 {
            write(rng, code, &mut out);
        }
        out
    };
    (0..count).map(cell).collect()
}

fn on_device(rig: &ColumnRig, cells: &[Vec<u8>]) -> Option<DecodedWkb> {
    rig.columns.decode(&cells.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// Requires that the CPU reads the cells which the device did not skip, and to the same bits.
fn compare(cells: &[Vec<u8>], DecodedWkb { shapes, skipped }: &DecodedWkb) {
    let kept = cells.iter().enumerate().map(|(row, cell)| {
        Some(&cell[..]).filter(|cell| !cell.is_empty() && skipped.binary_search(&row).is_err())
    });
    let expected = read_wkb_column(kept, false, &Limits::default()).unwrap();
    let bits = |shapes: &Shapes| -> Vec<_> {
        shapes.points().as_flattened().iter().map(|value| value.to_bits()).collect()
    };
    assert!(*shapes == expected && bits(shapes) == bits(&expected));
}

fn wkb_of_every_type_and_dialect_is_decoded() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(1));
    for count in [20, 255, 256, 20_000] {
        let cells = random_cells(&mut rng, count, 6);
        let (decoded, syncs) = rig.with_syncs(|| on_device(&rig, &cells).unwrap());
        assert_eq!((decoded.skipped.len(), syncs), (0, 7));
        compare(&cells, &decoded);
    }
    // The offsets of so many take more than one round of the scan.
    let mut cells = vec![Vec::new(); 70_000];
    cells.iter_mut().step_by(9).for_each(|cell| write(&mut rng, 2, cell));
    compare(&cells, &on_device(&rig, &cells).unwrap());
}

fn wkb_that_is_damaged_is_skipped_or_read_as_on_the_cpu() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(2));
    let mut cells = random_cells(&mut rng, 12_000, 7);
    for cell in cells.iter_mut().filter(|cell| !cell.is_empty()) {
        let position = rng.usize(..cell.len());
        match rng.u8(..4) {
            0 => cell.truncate(position),
            1 => cell[position % 14] = [0, 1, 2, 4, 0x7f, 0xff][rng.usize(..6)],
            2 => cell[position..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
            _ => cell[position] = rng.u8(..),
        }
    }
    let decoded = on_device(&rig, &cells).unwrap();
    assert!((3000..9000).contains(&decoded.skipped.len()), "{}", decoded.skipped.len());
    assert_eq!(rig.fallbacks(Fallback::Unsettled), decoded.skipped.len());
    compare(&cells, &decoded);
}

fn wkb_that_is_too_large_is_left_to_the_cpu() {
    let rig = ColumnRig::new(MEMORY);
    let line = |count: u32| {
        [&[1, 2, 0, 0, 0][..], &count.to_le_bytes(), &vec![0; 16 * count as usize]].concat()
    };
    let decoded = on_device(&rig, &[line(2), line(5000), line(4000)]).unwrap();
    assert_eq!((&decoded.skipped[..], decoded.shapes.types()[1]), (&[1][..], GeometryType::Null));
    assert_eq!(decoded.shapes.points().len(), 4002);
    // First the output does not fit, and then not even the input.
    for (count, refusals) in [(80, 1), (160, 2)] {
        assert!(on_device(&rig, &vec![line(4000); count]).is_none());
        assert_eq!(rig.fallbacks(Fallback::TooLarge), refusals);
    }
}
