//! The plain path that an expression starts with, which bounds what it can see of its input.

use std::sync::LazyLock;

use regex::Regex;

/// Keys, then steps that do not depend on the input, then the end or a pipe.
static PLAIN_START: LazyLock<Regex> = LazyLock::new(|| {
    let keys = r"(?:\.[A-Za-z_]\w*)+";
    let constant_steps = r#"(?:\.?\[(?:\d*|"[^"\\]*")\]|\.\w+|\?)*"#;
    Regex::new(&format!(r"^({keys}){constant_steps}\s*(?:$|\|[^=])")).expect("the pattern is constant")
});

#[derive(Default)]
pub(super) struct Start {
    /// There are none if the expression may look anywhere.
    pub keys: Vec<String>,
    /// Nothing follows the keys.
    pub is_all: bool,
}

impl Start {
    pub fn of(code: &str) -> Self {
        let code = code.trim();
        let Some(found) = PLAIN_START.captures(code) else { return Self::default() };

        let path = &found[1];
        Self { keys: path.split('.').skip(1).map(str::to_owned).collect(), is_all: path == code }
    }
}
