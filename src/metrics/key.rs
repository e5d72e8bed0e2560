//! What a metric measures, and the name under which users and reports know it.

use std::{borrow::Borrow, cmp::Ordering, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Verb {
    Create,
    Delete,
    Patch,
    Scale,
    Get,
    List,
}

impl Verb {
    const ALL: [Self; 6] = [Self::Create, Self::Delete, Self::Patch, Self::Scale, Self::Get, Self::List];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Delete => "delete",
            Self::Patch => "patch",
            Self::Scale => "scale",
            Self::Get => "get",
            Self::List => "list",
        }
    }
}

/// A metric's index in its recorder, which saves looking its key up for each sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct MetricId(pub(super) usize);

/// A family of metrics, with the labels that pick one of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum MetricKey {
    /// From a request's due time to its final answer.
    Api { verb: Verb, resource: Arc<str> },
    /// From each attempt's sending to its answer.
    Service { verb: Verb, resource: Arc<str> },
    /// From the due time of a request to the arrival of a state that follows from it.
    State { kind: Arc<str>, state: Arc<str> },
    /// From the due time of a write to the arrival of its event at one watcher.
    Watch { resource: Arc<str> },
    /// A histogram of a server's own, under its whole name.
    Server { name: Arc<str> },
    /// The clocks of another metric whose objects have one value of a label, such as `class=large`.
    Split { whole: Arc<MetricKey>, selector: Arc<str> },
}

impl MetricKey {
    pub fn state(kind: &str, state: &str) -> Self {
        Self::State { kind: kind.into(), state: state.into() }
    }

    /// The metric that this is a split of, or else this one.
    pub fn whole(&self) -> &Self {
        if let Self::Split { whole, .. } = self { whole } else { self }
    }

    pub fn is_split(&self) -> bool {
        matches!(self, Self::Split { .. })
    }

    /// Whether this times the state of that name, for any kind.
    pub fn is_state(&self, name: &str) -> bool {
        matches!(self, Self::State { state, .. } if **state == *name)
    }

    /// Reads a key from a stored report, which has only names. Any name gives some key, so that every report opens.
    fn from_name(name: &str) -> Self {
        if let Some(key) = Self::from_request_name(name) {
            return key;
        }

        match name.rsplit_once('.') {
            Some((kind, state)) => Self::state(kind, state),
            None => Self::Server { name: name.into() },
        }
    }

    fn from_request_name(name: &str) -> Option<Self> {
        let (family, labels) = name.split_once('.')?;
        if family == "watch" {
            return Some(Self::Watch { resource: labels.into() });
        }

        let (verb, resource) = labels.split_once('.')?;
        let verb = Verb::ALL.into_iter().find(|known| known.name() == verb)?;

        match family {
            "api" => Some(Self::Api { verb, resource: resource.into() }),
            "service" => Some(Self::Service { verb, resource: resource.into() }),
            _ => None,
        }
    }
}

impl fmt::Display for MetricKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api { verb, resource } => write!(f, "api.{}.{resource}", verb.name()),
            Self::Service { verb, resource } => write!(f, "service.{}.{resource}", verb.name()),
            Self::State { kind, state } => write!(f, "{kind}.{state}"),
            Self::Watch { resource } => write!(f, "watch.{resource}"),
            Self::Server { name } => f.write_str(name),
            Self::Split { whole, selector } => write!(f, "{whole}{{{selector}}}"),
        }
    }
}

/// A metric of the whole scenario, or of one phase. It sorts, and is looked up, by its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct MetricName {
    text: String,
    phase: Option<String>,
    key: MetricKey,
}

/// The name that a phase's metric or value has for the whole scenario.
pub(crate) fn without_phase<'a>(name: &'a str, phase: Option<&str>) -> &'a str {
    phase.and_then(|phase| name.get(phase.len() + 1..)).unwrap_or(name)
}

impl MetricName {
    pub fn new(phase: Option<&str>, key: MetricKey) -> Self {
        let text = match phase {
            Some(phase) => format!("{phase}/{key}"),
            None => key.to_string(),
        };
        Self { text, phase: phase.map(str::to_owned), key }
    }

    pub fn phase(&self) -> Option<&str> {
        self.phase.as_deref()
    }

    pub fn key(&self) -> &MetricKey {
        &self.key
    }

    /// The same metric over the whole scenario.
    pub fn bare(&self) -> Self {
        Self::new(None, self.key.clone())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<String> for MetricName {
    fn from(text: String) -> Self {
        // The selector comes off first, since a label's name may have a `/` in it.
        let Parted { whole, selector } = Parted::of(&text);
        let (phase, bare) = match whole.rsplit_once('/') {
            Some((phase, bare)) => (Some(phase.to_owned()), bare),
            None => (None, whole),
        };

        let mut key = MetricKey::from_name(bare);
        if let Some(selector) = selector {
            key = MetricKey::Split { whole: Arc::new(key), selector: selector.into() };
        }
        Self { text, phase, key }
    }
}

/// Whether a name or a pattern, without its phase, has the form that metrics have. `is_state` knows kinds and states.
pub(crate) fn has_form_of_metric(bare: &str, is_state: impl Fn(&str, &str) -> bool) -> bool {
    let whole = Parted::of(bare).whole;
    match MetricKey::from_name(whole) {
        MetricKey::State { kind, state } => whole.starts_with("api.") || is_state(&kind, &state),
        MetricKey::Server { .. } => false,
        _ => true,
    }
}

/// A name such as `pod.ready{class=large}`, parted at its braces.
struct Parted<'a> {
    whole: &'a str,
    selector: Option<&'a str>,
}

impl<'a> Parted<'a> {
    fn of(name: &'a str) -> Self {
        match name.strip_suffix('}').and_then(|rest| rest.rsplit_once('{')) {
            Some((whole, selector)) if selector.contains(['=', '*']) => Self { whole, selector: Some(selector) },
            _ => Self { whole: name, selector: None },
        }
    }
}

impl From<MetricName> for String {
    fn from(name: MetricName) -> Self {
        name.text
    }
}

impl fmt::Display for MetricName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Borrow<str> for MetricName {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl PartialEq for MetricName {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for MetricName {}

impl PartialOrd for MetricName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for MetricName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_reads_back_as_the_key_that_it_was_written_from() {
        let cases = [
            ("api.create.pods", None, MetricKey::Api { verb: Verb::Create, resource: "pods".into() }),
            ("up/service.scale.jobs", Some("up"), MetricKey::Service { verb: Verb::Scale, resource: "jobs".into() }),
            ("service.gone", None, MetricKey::state("service", "gone")),
            ("v1.2/my.kind.ready", Some("v1.2"), MetricKey::state("my.kind", "ready")),
        ];
        for (text, phase, key) in cases {
            assert_eq!(MetricName::new(phase, key.clone()).as_str(), text);

            let stored = MetricName::from(text.to_owned());
            assert_eq!(stored.phase(), phase, "{text}");
            assert_eq!(stored.key(), &key, "{text}");
        }
    }

    #[test]
    fn a_split_metric_is_read_back_although_its_label_has_a_slash() {
        let whole = Arc::new(MetricKey::state("pod", "ready"));
        let key = MetricKey::Split { whole, selector: "example.com/queue=a.b".into() };

        for phase in [None, Some("up")] {
            let read = MetricName::from(MetricName::new(phase, key.clone()).to_string());
            assert_eq!(read.key(), &key);
            assert_eq!(read.phase(), phase);
        }
    }
}
