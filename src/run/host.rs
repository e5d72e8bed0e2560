//! Facts about this machine and its processes. Those that only Linux gives are left out elsewhere.

use rustix::time::{ClockId, clock_gettime};

use crate::report::schema::Host;

/// What a process, or a group of them, has used. Memory is in MiB.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub cpu_seconds: f64,
    pub rss_mb: Option<f64>,
    pub peak_rss_mb: Option<f64>,
}

/// A file that cannot be read counts as empty.
fn read(file: &str) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// The value of a `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim())
}

/// A field that is given in kB, as MiB with one decimal.
fn mebibytes(text: &str, name: &str) -> Option<f64> {
    let kibibytes: f64 = field(text, name)?.strip_suffix(" kB")?.parse().ok()?;
    Some((kibibytes / 102.4).round() / 10.0)
}

/// A time in `/proc`, which counts in clock ticks.
fn ticks(text: &str) -> f64 {
    text.parse().unwrap_or(0.0)
}

fn ticks_per_second() -> f64 {
    rustix::param::clock_ticks_per_second() as f64
}

pub(super) fn facts() -> Host {
    Host {
        os: std::env::consts::OS.into(),
        arch: std::env::consts::ARCH.into(),
        cores: std::thread::available_parallelism().map_or(1, Into::into),
        cpu: field(&read("/proc/cpuinfo"), "model name").map(str::to_owned),
        memory_mb: mebibytes(&read("/proc/meminfo"), "MemTotal").map(|total| total as u64),
    }
}

/// The time of the CPUs that this process may use, added up since the machine started.
#[derive(Clone, Copy, Default)]
pub(super) struct CpuTime {
    pub cores: usize,
    pub total_seconds: f64,
    pub idle_seconds: f64,
}

#[cfg(target_os = "linux")]
pub(super) fn cpu_time() -> Option<CpuTime> {
    let allowed = rustix::thread::sched_getaffinity(None).ok()?;
    let mut time = CpuTime::default();

    for line in read("/proc/stat").lines() {
        let mut fields = line.split_whitespace();
        let Some(number) = fields.next().and_then(|name| name.strip_prefix("cpu")) else { continue };
        let Ok(core) = number.parse::<usize>() else { continue };
        if core >= rustix::thread::CpuSet::MAX_CPU || !allowed.is_set(core) {
            continue;
        }

        // The fourth and fifth times are idle time and waits for I/O. Those after the eighth repeat parts of the
        // first two.
        let seconds: Vec<f64> = fields.take(8).map(|text| ticks(text) / ticks_per_second()).collect();
        time.cores += 1;
        time.total_seconds += seconds.iter().sum::<f64>();
        time.idle_seconds += seconds.iter().skip(3).take(2).sum::<f64>();
    }
    (time.cores > 0).then_some(time)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn cpu_time() -> Option<CpuTime> {
    None
}

pub(super) fn this_process() -> Reading {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let status = read("/proc/self/status");
    Reading {
        cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        rss_mb: mebibytes(&status, "VmRSS"),
        peak_rss_mb: mebibytes(&status, "VmHWM"),
    }
}

/// For each process group, the sum over its processes, or `None` if it has none. A group's leader is left out,
/// since that is only its watchdog.
pub(super) fn process_groups(groups: &[u32]) -> Vec<Option<Reading>> {
    let mut readings: Vec<Option<Reading>> = vec![None; groups.len()];
    if groups.is_empty() {
        return readings;
    }

    for id in process_ids().filter(|id| !groups.contains(id)) {
        let Some(stat) = Stat::of(id) else { continue };
        let Some(position) = groups.iter().position(|group| *group == stat.group) else { continue };

        let status = read(&format!("/proc/{id}/status"));
        let sum = readings[position].get_or_insert_default();
        sum.cpu_seconds += stat.cpu_seconds;
        sum.rss_mb = add_mebibytes(sum.rss_mb, mebibytes(&status, "VmRSS"));
        sum.peak_rss_mb = add_mebibytes(sum.peak_rss_mb, mebibytes(&status, "VmHWM"));
    }
    readings
}

fn process_ids() -> impl Iterator<Item = u32> {
    let listing = std::fs::read_dir("/proc").into_iter().flatten();
    listing.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn add_mebibytes(sum: Option<f64>, more: Option<f64>) -> Option<f64> {
    match (sum, more) {
        (Some(sum), Some(more)) => Some(((sum + more) * 10.0).round() / 10.0),
        _ => sum.or(more),
    }
}

/// The parts of `/proc/PID/stat` that are needed.
struct Stat {
    group: u32,
    /// The user and system time of the process, and of the children that it has waited for.
    cpu_seconds: f64,
}

impl Stat {
    /// `None` if the process has gone.
    fn of(id: u32) -> Option<Self> {
        let stat = read(&format!("/proc/{id}/stat"));
        // The name is in brackets, and may hold spaces. After it, the third field is the process group, and the
        // twelfth to fifteenth are the times.
        let (_, after_name) = stat.rsplit_once(')')?;
        let fields = after_name.split_whitespace();

        let group = fields.clone().nth(2)?.parse().ok()?;
        let cpu_ticks: f64 = fields.skip(11).take(4).map(ticks).sum();
        Some(Self { group, cpu_seconds: cpu_ticks / ticks_per_second() })
    }
}
