//! The process's memory, read from the kernel at each scrape.

use std::fs::read_to_string;
use std::path::Path;

use prometheus::{PullingGauge, Registry};

const CONTROL_GROUPS: &str = "/sys/fs/cgroup";

pub(crate) fn register(registry: &Registry) -> prometheus::Result<()> {
    let add = |name: &str, help: &str, read: fn() -> Option<f64>| {
        let value = Box::new(move || read().unwrap_or(f64::NAN));
        registry.register(Box::new(PullingGauge::new(name, help, value)?))
    };
    add("process_resident_memory_bytes", "Host memory that the process occupies", || {
        bytes_in("/proc/self/status", "VmRSS:")
    })?;
    add("process_memory_limit_bytes", "Its control group's limit, or the host's memory", limit)
}

/// A size in bytes, from a line such as `VmRSS: 1234 kB`.
fn bytes_in(file: &str, label: &str) -> Option<f64> {
    let text = read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(rest.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

/// The minimum of the host's memory and the limits of the process's cgroup and its ancestors.
fn limit() -> Option<f64> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let cgroup = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let files = Path::new(cgroup).ancestors().map(|group| group.join("memory.max"));
    // The path in cgroup v1, as a container sees it.
    let files = files.chain(["memory/memory.limit_in_bytes".into()]);
    let limits = files.filter_map(|file| {
        read_to_string(Path::new(CONTROL_GROUPS).join(file)).ok()?.trim().parse::<f64>().ok()
    });
    limits.chain(bytes_in("/proc/meminfo", "MemTotal:")).reduce(f64::min)
}
