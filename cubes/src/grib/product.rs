//! GRIB 2's product definition templates.
//!
//! Nearly all are template 4.0 with something before its generating process, such as a chemical,
//! and then perhaps a part for an ensemble and one for a statistic over time.

use tilery_decode::DecodeError;

use super::field::{Derivation, Product, Surface, advance, timestamp};
use super::section::Section;
use super::unsupported;

/// The octet after template 4.0's last.
const AFTER_SURFACES: usize = 35;

/// What follows the surfaces.
#[derive(Clone, Copy)]
enum Ensemble {
    None,
    Member,
    /// A member whose number has four octets.
    WideMember,
    Summary,
    Probability,
    Percentile,
}

/// How a template differs from 4.0.
struct Template {
    /// The octets that lie between the parameter and the generating process.
    inserted: usize,
    ensemble: Ensemble,
    /// For a statistic over time, the octets between the surfaces and the end of its interval.
    interval: Option<usize>,
}

impl Template {
    fn find(number: u64) -> Option<Self> {
        let inserted = match number {
            0..=15 | 51 | 60 | 61 | 105..=107 | 117 | 118 | 50_008 | 50_009 => 0,
            40..=43 => 2,
            76..=79 => 3,
            70..=73 => 5,
            55 | 59 | 62 | 63 => 6,
            103 | 104 | 108..=111 => 11,
            45..=47 | 85 => 13,
            82..=84 => 14,
            48 | 49 => 24,
            80 | 81 => 25,
            _ => return None,
        };
        let (ensemble, interval) = match number {
            1 | 41 | 45 | 49 | 59 | 60 | 71 | 77 | 81 | 104 | 109 => (Ensemble::Member, None),
            11 | 43 | 47 | 63 | 73 | 79 | 83..=85 | 111 => (Ensemble::Member, Some(3)),
            61 => (Ensemble::Member, Some(10)),
            117 => (Ensemble::WideMember, None),
            118 => (Ensemble::WideMember, Some(9)),
            2..=4 => (Ensemble::Summary, None),
            12 => (Ensemble::Summary, Some(2)),
            13 => (Ensemble::Summary, Some(34)),
            14 => (Ensemble::Summary, Some(30)),
            5 => (Ensemble::Probability, None),
            9 => (Ensemble::Probability, Some(13)),
            6 => (Ensemble::Percentile, None),
            10 => (Ensemble::Percentile, Some(1)),
            // The last two are the Japan Meteorological Agency's, for radar and nowcasts.
            8 | 42 | 46 | 62 | 72 | 78 | 82 | 105..=107 | 110 | 50_008 | 50_009 => {
                (Ensemble::None, Some(0))
            }
            _ => (Ensemble::None, None),
        };
        Some(Self { inserted, ensemble, interval })
    }
}

/// Adds a product definition section to what the identification section said.
pub(super) fn read_product(section: Section<'_>, product: &mut Product) -> Result<(), DecodeError> {
    section.require(11, "product definition")?;
    product.quantity.parameter.code[1..].copy_from_slice(&[section.byte(10), section.byte(11)]);
    let number = section.unsigned(8, 2);
    match number {
        // A satellite's image has neither a level nor a forecast time, and a simulated one no level.
        30 | 31 => return Ok(()),
        32 => return forecast_time(section, product),
        40..=49 | 76..=85 => product.quantity.constituent = Some(section.unsigned(12, 2) as u16),
        105..=107 => product.quantity.derivation = Some(Derivation::Anomaly),
        _ => {}
    }
    let unknown = || unsupported(format_args!("the product definition template 4.{number}"));
    let Template { inserted, ensemble, interval } = Template::find(number).ok_or_else(unknown)?;
    section.require(inserted + AFTER_SURFACES - 1, "product definition")?;
    // From here on, octets have the numbers that they have in template 4.0.
    let section = Section(section.tail(inserted + 1));
    product.quantity.process = Some(section.byte(12));
    forecast_time(section, product)?;
    let surface = |octet| Surface::new(section.byte(octet), section.decimal(octet + 1));
    product.quantity.surfaces = [surface(23), surface(29)];
    match ensemble {
        Ensemble::None => {}
        Ensemble::Member => product.member = Some(section.byte(36).into()),
        Ensemble::WideMember => product.member = Some(section.unsigned(36, 4) as u32),
        Ensemble::Percentile => product.percentile = Some(section.byte(35)),
        Ensemble::Summary => {
            product.quantity.derivation = Some(Derivation::Summary(section.byte(35)));
        }
        Ensemble::Probability => {
            let limits = [38, 43].map(|octet| section.decimal(octet).unwrap_or(0.0).to_bits());
            product.quantity.derivation = Some(Derivation::Probability(section.byte(37), limits));
        }
    }
    let Some(gap) = interval else { return Ok(()) };
    let section = Section(section.tail(AFTER_SURFACES + gap));
    section.require(19, "product definition's statistical")?;
    product.quantity.statistic = Some(section.byte(13));
    let parts = [3, 4, 5, 6, 7].map(|octet| section.byte(octet));
    let start = product.valid_time;
    // Some writers leave the end of the interval blank, and give only its length.
    product.valid_time = timestamp(section.unsigned(1, 2) as i64, parts)
        .or_else(|_| advance(start, section.unsigned(16, 4) as i64, section.byte(15), 2))?;
    product.quantity.duration = product.valid_time - start;
    Ok(())
}

fn forecast_time(section: Section<'_>, product: &mut Product) -> Result<(), DecodeError> {
    section.require(22, "product definition")?;
    let count = if section.is_missing(19, 4) { 0 } else { section.signed(19, 4) };
    product.valid_time = advance(product.reference_time, count, section.byte(18), 2)?;
    Ok(())
}
