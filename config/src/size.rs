/// Reads a size such as `512MiB`, `2GB`, `1.5 G` or `0`. `K`, `M`, `G` and `T` alone are binary.
pub(crate) fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let factor = match unit.as_bytes() {
        [] | [b'b'] => Some(1.0),
        [prefix, suffix @ ..] => {
            b"kmgt".iter().position(|known| known == prefix).and_then(|power| match suffix {
                b"b" => Some(1000_f64.powi(power as i32 + 1)),
                b"" | b"i" | b"ib" => Some(1024_f64.powi(power as i32 + 1)),
                _ => None,
            })
        }
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    bytes
        .filter(|bytes| (0.0..1e18).contains(bytes))
        .map(|bytes| bytes as usize)
        .ok_or_else(|| "a size such as 512MiB, 2GB or 0".into())
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn units_are_decimal_or_binary_as_spelled() {
        for (text, bytes) in [
            ("0", 0),
            ("512MiB", 512 << 20),
            ("2GB", 2_000_000_000),
            ("1.5 g", 3 << 29),
            ("4Gi", 4 << 30),
            ("10b", 10),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1,5GB", "12 parsecs", "1e30", "nan", "5é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
