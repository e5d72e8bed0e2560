//! The one error type, which carries what an exit code and a message need.

use std::{
    any::Any,
    fmt,
    panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

use futures_util::FutureExt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Wrong usage, or a wrong scenario, template or file.
    Input,
    /// The cluster was unreachable, refused a write, or did not reach a state in time.
    Cluster,
    /// The work was cancelled.
    Interrupted,
    /// A bug in kwok-sim, or a panic in a function that was given to it.
    Internal,
}

/// A failure, with its place and cause in the message.
///
/// Where another error caused it, such as an [`std::io::Error`], [`std::error::Error::source`] gives that one. The
/// message holds its text already. Any other type of source may change between releases.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    /// The end of another program's log, which may hold a credential.
    log: Vec<String>,
    has_line: bool,
    /// The script's calls that led here, innermost first, one a line.
    traceback: Box<[String]>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

// A source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    /// Whose fault this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            log: Vec::new(),
            has_line: false,
            traceback: Box::default(),
            source: None,
        }
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn cluster(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Cluster, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let literal = payload.downcast_ref::<&str>().copied();
        let message = formatted.or(literal).unwrap_or("a panic without a message");
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    /// Ends the message with `: {source}`, and keeps the source.
    pub(crate) fn because(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.message = format!("{}: {source}", self.message);
        self.with_source(source)
    }

    /// Keeps the source of a message that already gives the cause in its own words.
    ///
    /// `Debug` prints the source, so never keep one that may quote a credential.
    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts a place, or the step that failed, before the message.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Puts the script's file and line before the message.
    pub(crate) fn at_line(self, place: impl fmt::Display) -> Self {
        Self { has_line: true, ..self.at(place) }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn has_line(&self) -> bool {
        self.has_line
    }

    pub(crate) fn traceback(&self) -> &[String] {
        &self.traceback
    }

    pub(crate) fn with_traceback(self, lines: Vec<String>) -> Self {
        Self { traceback: lines.into(), ..self }
    }

    pub(crate) fn without_traceback(self) -> Self {
        self.with_traceback(Vec::new())
    }

    pub(crate) fn with_log(self, log: Vec<String>) -> Self {
        Self { log, ..self }
    }

    /// The message for a report, which gets passed around.
    pub(crate) fn to_stored(&self) -> String {
        self.clone().with_log(Vec::new()).to_string()
    }

    /// Adds an indented line below the message.
    pub(crate) fn detail(mut self, line: impl fmt::Display) -> Self {
        self.message = format!("{}\n  {line}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if !self.log.is_empty() {
            write!(f, "; its log ends:\n  {}", self.log.join("\n  "))?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\n  hint: {hint}")?;
        }
        if !self.traceback.is_empty() {
            write!(f, "\n  traceback:\n    {}", self.traceback.join("\n    "))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Runs `work`, and turns a panic in it into an internal error with the panic's message.
pub(crate) fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(|payload| Error::from_panic(&*payload)))
}
