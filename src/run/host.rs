//! Facts about this machine and process. Those that only Linux gives are left out elsewhere.

use rustix::time::{ClockId, clock_gettime};

use crate::report::schema::{Host, Process};

/// The value of a `name: value` line.
fn field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().to_owned())
}

fn kibibytes(file: &str, name: &str) -> Option<u64> {
    field(file, name)?.strip_suffix(" kB")?.parse().ok()
}

pub(super) fn facts() -> Host {
    Host {
        os: std::env::consts::OS.into(),
        arch: std::env::consts::ARCH.into(),
        cores: std::thread::available_parallelism().map_or(1, Into::into),
        cpu: field("/proc/cpuinfo", "model name"),
        memory_mb: kibibytes("/proc/meminfo", "MemTotal").map(|total| total / 1024),
    }
}

pub(super) fn this_process() -> Process {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    Process {
        cpu_seconds: (cpu.tv_sec * 1000 + cpu.tv_nsec / 1_000_000) as f64 / 1e3,
        peak_rss_mb: kibibytes("/proc/self/status", "VmHWM").map(|peak| (peak * 10 / 1024) as f64 / 10.0),
    }
}
