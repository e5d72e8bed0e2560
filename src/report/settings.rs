//! The settings of a run in words, by which a reader repeats it or tells it from another.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    schema::{Data, Host, Kubelet},
    text::latency,
};

/// Values by the names of their settings. One that is not set is left out.
pub(super) type Settings = BTreeMap<String, String>;

impl Data {
    /// Those that may differ between runs which are compared.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::new();
        for (name, value) in json!(self.limits).as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
            match name.strip_suffix("_seconds").zip(value.as_f64()) {
                Some((name, seconds)) => settings.insert(name.to_owned(), latency(seconds * 1e3)),
                None => settings.insert(name.clone(), in_words(value)),
            };
        }

        let kubelet = self.limits.kubelet.as_ref().map_or_else(|| "off".to_owned(), describe_kubelet);
        settings.insert("kubelet".into(), kubelet);
        settings.insert("seed".into(), self.scenario.seed.to_string());
        settings.insert("kwok-sim".into(), self.tool_version.clone());
        settings.extend(self.cluster.version.clone().map(|version| ("version".into(), version)));
        settings.extend(self.cluster.programs.clone());

        // A profile costs its program some CPU time.
        let mut profiled = Vec::from_iter(self.profiles.iter().map(|profile| &*profile.program));
        profiled.dedup();
        settings.extend((!profiled.is_empty()).then(|| ("profile".into(), profiled.join(", "))));
        settings.extend(self.tags.iter().map(|(name, value)| (format!("the tag {name}"), value.clone())));
        settings
    }

    pub(super) fn arguments(&self) -> String {
        describe_arguments(&self.scenario.args)
    }

    /// What someone needs to know to repeat the run, as rows of a name and a value.
    pub(super) fn facts(&self) -> Vec<Vec<String>> {
        let first = [
            ("scenario", self.scenario.sha256.clone()),
            ("args", self.arguments()),
            ("cluster", self.cluster.kind.clone()),
        ];
        let last = [("plan", self.plan_sha256.clone()), ("host", describe_host(&self.host))];

        let owned = |(name, value): (&str, String)| (name.to_owned(), value);
        let all = first.map(owned).into_iter().chain(self.settings()).chain(last.map(owned));
        all.map(|(name, value)| vec![name, value]).collect()
    }
}

pub(super) fn describe_arguments(arguments: &BTreeMap<String, Value>) -> String {
    let pairs = Vec::from_iter(arguments.iter().map(|(name, value)| format!("{name}={}", in_words(value))));
    if pairs.is_empty() { "none".to_owned() } else { pairs.join(", ") }
}

pub(super) fn describe_host(Host { os, arch, cores, cpu, memory_mb }: &Host) -> String {
    let cpu = cpu.as_deref().unwrap_or(arch);
    let memory = memory_mb.map(|memory| format!(" and {memory} MiB")).unwrap_or_default();
    format!("{os}, with {cores} cores of {cpu}{memory}")
}

fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn describe_kubelet(Kubelet { start_seconds, run_seconds, failures }: &Kubelet) -> String {
    let range = |[least, most]: [f64; 2]| match least == most {
        true => latency(least * 1e3),
        false => format!("{} to {}", latency(least * 1e3), latency(most * 1e3)),
    };

    let mut words = format!("a start of {}", range(*start_seconds));
    words.extend(run_seconds.map(|run| format!(", a run of {}", range(run))));
    words.extend((*failures > 0.0).then(|| format!(", a share of {failures} failing")));
    words
}
