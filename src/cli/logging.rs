//! The log that `-v` and `RUST_LOG` ask for: which events are shown, and how each becomes one line.

use std::{io, sync::Arc};

use tracing::{level_filters::LevelFilter, subscriber::NoSubscriber};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use super::{console::Console, stderr::StderrQueue};
use crate::{
    error::{Error, ErrorKind, Result},
    input::controls::escape_line,
};

/// Only this target and those below it are ever shown: kube, hyper and h2 can log headers, and so credentials.
const OWN_TARGET: &str = "kwok_sim";

/// Installs the subscriber if a log is asked for. `verbosity` is the number of `-v` flags.
pub(super) fn install(verbosity: u8, console: &mut Console) -> Result<()> {
    let rust_log = std::env::var_os("RUST_LOG").unwrap_or_default();
    let filter = Filter::new(verbosity, &rust_log.to_string_lossy());
    for warning in &filter.warnings {
        console.warn(warning);
    }
    let cannot_start = |error| Error::new(ErrorKind::Internal, "cannot start the log").because(error);
    if filter.is_off() {
        // Without any subscriber, tracing offers each span of the HTTP/2 library to the `log` crate.
        return tracing::subscriber::set_global_default(NoSubscriber::new()).map_err(cannot_start);
    }

    let queue = console.queue_stderr()?;
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .log_internal_errors(false)
        .with_writer(move || EventWriter(queue.clone()));
    let subscriber = tracing_subscriber::registry().with(lines).with(filter.targets);

    tracing::subscriber::set_global_default(subscriber).map_err(cannot_start)
}

struct Filter {
    targets: Targets,
    /// One for each part of `RUST_LOG` that is ignored.
    warnings: Vec<String>,
}

impl Filter {
    /// `-v` wins over a level that `RUST_LOG` gives to the whole crate, but not over one for a module.
    fn new(verbosity: u8, rust_log: &str) -> Self {
        let mut targets = Targets::new();
        let mut warnings = Vec::new();

        let directives = rust_log.split(',').map(str::trim).filter(|directive| !directive.is_empty());
        for directive in directives {
            match parse_directive(directive) {
                Ok(Directive { target, level }) => targets = targets.with_target(target, level),
                Err(reason) => warnings.push(format!("{directive:?} in RUST_LOG is ignored: {reason}")),
            }
        }

        let targets = match verbosity {
            0 => targets,
            1 => targets.with_target(OWN_TARGET, LevelFilter::DEBUG),
            _ => targets.with_target(OWN_TARGET, LevelFilter::TRACE),
        };
        Self { targets, warnings }
    }

    fn is_off(&self) -> bool {
        self.targets.iter().all(|(_, level)| level == LevelFilter::OFF)
    }
}

struct Directive<'a> {
    target: &'a str,
    level: LevelFilter,
}

/// Reads `LEVEL`, `TARGET` or `TARGET=LEVEL`. The error is the reason to ignore it.
fn parse_directive(text: &str) -> Result<Directive<'_>, &'static str> {
    if let Ok(level) = text.parse() {
        return Ok(Directive { target: OWN_TARGET, level });
    }

    let (target, level) = text.split_once('=').unwrap_or((text, "trace"));
    let is_path = target.chars().all(|c| c.is_ascii_alphanumeric() || "_-:".contains(c));
    let level = match level.parse() {
        Ok(parsed) if is_path && !level.is_empty() => parsed,
        _ => return Err("it must be LEVEL or TARGET=LEVEL, with a level of off, error, warn, info, debug or trace"),
    };

    let crate_name = target.split("::").next();
    if crate_name != Some(OWN_TARGET) {
        return Err("it is neither a level nor a target in kwok_sim, and other crates' logs may hold credentials");
    }
    Ok(Directive { target, level })
}

/// Takes one formatted event, which tracing-subscriber hands over in a single write.
struct EventWriter(Arc<StderrQueue>);

impl io::Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.push_log(as_one_line(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Escapes whatever would let a name from a scenario or a server forge a line or steer the terminal.
fn as_one_line(event: &str) -> String {
    escape_line(event.strip_suffix('\n').unwrap_or(event)) + "\n"
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn no_directive_shows_another_crate() {
        for rust_log in ["trace", "kube=trace", "kube", "k", "=trace", "kwok_sim,kube_client=trace", "[{a}]=trace"] {
            let targets = Filter::new(2, rust_log).targets;
            assert!(!targets.would_enable("kube_client::client", &Level::ERROR), "{rust_log}");
        }
    }

    #[test]
    fn each_directive_that_is_ignored_gets_a_warning() {
        for rust_log in ["h2=debug", "debg", "kwok-sim=debug", "kwok_sim=loud", "kwok_sim=", "kwok_sim::a[b]=info"] {
            let filter = Filter::new(0, rust_log);
            assert_eq!(filter.warnings.len(), 1, "{rust_log}");
            assert!(filter.is_off(), "{rust_log}");
        }
    }

    #[test]
    fn the_log_is_off_unless_it_is_asked_for() {
        for rust_log in ["", " , ", "off", "kwok_sim=off", "debug,off"] {
            let filter = Filter::new(0, rust_log);
            assert!(filter.is_off() && filter.warnings.is_empty(), "{rust_log:?}");
        }
    }

    #[test]
    fn the_flag_wins_over_a_bare_level() {
        let targets = Filter::new(1, "trace").targets;
        assert!(targets.would_enable("kwok_sim::api", &Level::DEBUG));
        assert!(!targets.would_enable("kwok_sim::api", &Level::TRACE));
    }

    #[test]
    fn a_level_for_a_module_wins_over_the_flag() {
        let targets = Filter::new(2, "kwok_sim::apiserver=off").targets;
        assert!(targets.would_enable("kwok_sim::api::call", &Level::TRACE));
        assert!(!targets.would_enable("kwok_sim::apiserver::http", &Level::INFO));
    }

    #[test]
    fn an_event_is_one_line_without_control_characters() {
        let line = as_one_line("é\nINFO forged\r\x1b[2J\u{9b}\u{2028}\n");
        assert_eq!(line, "é\\nINFO forged\\r\\u{1b}[2J\\u{9b}\\u{2028}\n");
    }
}
