//! Facts about this machine and its processes. Those that only Linux gives are left out elsewhere.

use rustix::time::{ClockId, clock_gettime};

use crate::report::schema::Host;

#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub cpu_seconds: f64,
    pub rss_mb: Option<f64>,
    pub peak_rss_mb: Option<f64>,
}

fn read(file: &str) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// The value of a `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

fn mebibytes(text: &str, name: &str) -> Option<f64> {
    Some((field(text, name)?.strip_suffix(" kB")?.parse::<f64>().ok()? / 102.4).round() / 10.0)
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
    let ticks_a_second = rustix::param::clock_ticks_per_second() as f64;
    let mut time = CpuTime::default();

    for line in read("/proc/stat").lines() {
        let mut fields = line.split_whitespace();
        let core = fields.next().and_then(|name| name.strip_prefix("cpu")?.parse::<usize>().ok());
        if !core.is_some_and(|core| core < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(core)) {
            continue;
        }

        // The fourth and fifth are idle time and waits for I/O. Those after the eighth repeat parts of the first two.
        let seconds: Vec<f64> = fields.take(8).map(|ticks| ticks.parse().unwrap_or(0.0) / ticks_a_second).collect();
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
    let (cpu, status) = (clock_gettime(ClockId::ProcessCPUTime), read("/proc/self/status"));
    Reading {
        cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        rss_mb: mebibytes(&status, "VmRSS"),
        peak_rss_mb: mebibytes(&status, "VmHWM"),
    }
}

/// The sum over each group's processes, without its leader, which only guards it.
pub(super) fn process_groups(groups: &[u32]) -> Vec<Option<Reading>> {
    let mut readings = vec![None; groups.len()];
    let entries =
        (!groups.is_empty()).then(|| std::fs::read_dir("/proc").ok()).flatten().into_iter().flatten().flatten();
    for id in
        entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()).filter(|id| !groups.contains(id))
    {
        let stat = read(&format!("/proc/{id}/stat"));
        // The fields after the name, which may hold spaces: the third is the group, and four from the twelfth are times.
        let fields: Vec<f64> = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .map(|text| text.parse().unwrap_or(0.0))
            .collect();
        let Some(position) = groups.iter().position(|group| fields.get(2) == Some(&f64::from(*group))) else {
            continue;
        };
        let (sum, status): (&mut Reading, _) =
            (readings[position].get_or_insert_default(), read(&format!("/proc/{id}/status")));
        let add = |so_far: Option<f64>, name| {
            so_far.into_iter().chain(mebibytes(&status, name)).reduce(|a, b| ((a + b) * 10.0).round() / 10.0)
        };
        sum.cpu_seconds += fields.iter().skip(11).take(4).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64;
        (sum.rss_mb, sum.peak_rss_mb) = (add(sum.rss_mb, "VmRSS"), add(sum.peak_rss_mb, "VmHWM"));
    }
    readings
}
