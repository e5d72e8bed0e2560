//! Regular expressions whose searches are bounded, since the meter cannot interrupt one.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use regex::Regex;
use regex_syntax::hir::{Hir, HirKind};

use super::meter::Limit;

const MAX_PATTERN_BYTES: usize = 16 << 10;
/// The bound on a pattern's positions times the bytes of the text. The slowest search does so much in about a second.
const MAX_SEARCH_WORK: usize = 200_000_000;
/// A search keeps the offsets of every group at every position.
const MAX_GROUPS: usize = 100;
/// Copying the offsets of this many groups is as much work as visiting a position.
const GROUPS_PER_VISIT: usize = 8;
/// The cache is emptied when it has this many patterns and another comes.
const MAX_CACHED: usize = 32;

thread_local! {
    /// Compiling costs far more than matching, and a template or an expression runs once for each object.
    static CACHE: RefCell<HashMap<String, Rc<Pattern>>> = RefCell::default();
}

/// Why a pattern was not compiled.
pub(super) enum Refusal {
    Invalid(regex::Error),
    TooLarge(Limit),
}

pub(super) struct Pattern {
    regex: Regex,
    /// The most work that a search does for one byte of text.
    work_per_byte: usize,
}

impl Pattern {
    /// Compiles `source`, or takes it from this thread's cache.
    pub fn compile(source: &str) -> Result<Rc<Self>, Refusal> {
        CACHE.with_borrow_mut(|cache| {
            if let Some(pattern) = cache.get(source) {
                return Ok(pattern.clone());
            }
            if cache.len() == MAX_CACHED {
                cache.clear();
            }

            let pattern = Rc::new(Self::new(source)?);
            cache.insert(source.to_owned(), pattern.clone());
            Ok(pattern)
        })
    }

    fn new(source: &str) -> Result<Self, Refusal> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(Refusal::TooLarge("a regular expression is longer than the limit of 16 KiB"));
        }

        let invalid = |error: regex_syntax::Error| Refusal::Invalid(regex::Error::Syntax(error.to_string()));
        let tree = regex_syntax::parse(source).map_err(invalid)?;
        let groups = tree.properties().explicit_captures_len();
        if groups > MAX_GROUPS {
            return Err(Refusal::TooLarge("a regular expression has more groups than the limit of 100"));
        }

        let regex = Regex::new(source).map_err(Refusal::Invalid)?;
        Ok(Self { regex, work_per_byte: positions(&tree).saturating_mul(1 + groups / GROUPS_PER_VISIT) })
    }

    /// The regular expression, unless one search of `text` with it could take too long.
    pub fn for_text(&self, text: &str) -> Result<&Regex, Limit> {
        if self.work_per_byte.saturating_mul(text.len()) > MAX_SEARCH_WORK {
            return Err("a regular expression and its text are together larger than the limit");
        }
        Ok(&self.regex)
    }
}

/// The size of a pattern with its counted repetitions written out. A search may be at all these positions at once.
fn positions(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => positions(&group.sub).saturating_add(1),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            positions(&repetition.sub).saturating_add(1).saturating_mul(copies as usize)
        }
    }
}
