use std::sync::LazyLock;

/// Parses a size such as `512MiB`, `2GB`, `1.5 G` or `0`. `K`, `M`, `G` and `T` alone are binary.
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

/// Parses a size, or a percentage of the machine's memory such as `50%`.
pub(crate) fn parse_memory(text: &str) -> Result<usize, String> {
    static ALL: LazyLock<usize> = LazyLock::new(machine_memory);
    let bytes = match text.trim().strip_suffix('%') {
        Some(share) => (share.trim().parse::<f64>().ok())
            .filter(|share| (0.0..=100.0).contains(share))
            .map(|share| (*ALL as f64 * share / 100.0) as usize),
        None => parse_size(text).ok(),
    };
    bytes.ok_or_else(|| "a size such as 512MiB, or a share of memory such as 50%".into())
}

/// The machine's memory, or its container's if that is less.
fn machine_memory() -> usize {
    const ASSUMED: usize = 16 << 30;
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let installed = read("/proc/meminfo").and_then(|text| {
        let line = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        parse_size(line.trim_end_matches('B')).ok()
    });
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let cgroup = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let files = std::path::Path::new(cgroup)
        .ancestors()
        .map(|group| format!("/sys/fs/cgroup{}/memory.max", group.display()))
        .chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".into()]);
    let allowed = files.filter_map(|path| read(&path)?.trim().parse().ok());
    allowed.chain(installed).min().unwrap_or(ASSUMED)
}

/// A size for a message, such as `1.5 GiB`.
pub fn written_size(bytes: usize) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / 1024_f64.powi(power as i32));
    let unit = ["bytes", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", number.strip_suffix(".0").unwrap_or(&number))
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
