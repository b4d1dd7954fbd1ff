//! Damaged copies of each target's seeds, the same ones every time.

use fastrand::Rng;

use super::Target;

const COPIES: u64 = 2000;
const EXTREMES: [&[u8]; 9] = [
    &[0; 8],
    &[0xff; 8],
    &[0xff, 0xff, 0xff, 0x7f],
    &f64::MAX.to_le_bytes(),
    b"1e308",
    b"-0",
    b"nan",
    b"4294967296",
    "\"(é,".as_bytes(),
];

fn damaged(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = seeds[random.usize(..seeds.len())].clone();
    for _ in 0..random.usize(1..4) {
        let (at, other) = (random.usize(..bytes.len()), &seeds[random.usize(..seeds.len())]);
        let end = bytes.len().min(at + random.usize(1..12));
        let extreme = EXTREMES[random.usize(..EXTREMES.len())];
        let borrowed = other[random.usize(..other.len())..].iter().take(12);
        match random.u8(..8) {
            0 => drop(bytes.drain(at + 1..end)),
            1 => drop(bytes.splice(at..end, borrowed.copied())),
            2 => drop(bytes.splice(at..=at, extreme.iter().copied())),
            3 | 4 => bytes[at..].iter_mut().zip(extreme).for_each(|(old, new)| *old = *new),
            5 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn every_parser_accepts_its_seeds_and_survives_their_damage() {
    for Target { name, seeds, run } in Target::ALL {
        let (seeds, mut accepted) = (seeds(), 0);
        for (index, seed) in seeds.iter().enumerate() {
            assert!(run(seed), "{name} refused seed {index}: {}", seed.escape_ascii());
        }
        for copy in 0..COPIES {
            let input = damaged(&seeds, &mut Rng::with_seed(copy));
            let outcome = std::panic::catch_unwind(|| run(&input));
            accepted += u64::from(
                outcome.unwrap_or_else(|_| panic!("{name} failed on {}", input.escape_ascii())),
            );
        }
        assert!((1..COPIES).contains(&accepted), "{name} accepted {accepted} copies");
    }
}
