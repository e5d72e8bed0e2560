//! A scenario's text, and where its modules and files come from.

use std::path::{Path, PathBuf};

use crate::{
    error::{Error, Result},
    input::{suggest, text},
};

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../", $folder, "/", $name, ".lua")))),*]
    };
}

const SHIPPED: &[(&str, &str)] = embedded!("scenarios":
    "ramp", "scheduler-basic", "scheduler-anti-affinity", "scheduler-affinity", "scheduler-node-affinity",
    "scheduler-spread", "scheduler-preemption", "scheduler-unschedulable", "scheduler-churn",
    "density", "deployment-churn", "job-burst", "zone-failure", "controller-knee", "node-group"
);
const MODULES: &[(&str, &str)] = embedded!("lua": "kwok-sim/standard", "kwok-sim/search");

/// Whether `file`, as Lua's messages name it, is one of the modules that are built in.
pub(super) fn is_shipped_module(file: &str) -> bool {
    let stem = file.strip_suffix(".lua");
    MODULES.iter().any(|(known, _)| stem == Some(known))
}

/// A Lua program that describes load.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    /// As errors name it.
    pub(super) file_name: String,
    pub(crate) source: String,
    folder: PathBuf,
}

impl Scenario {
    /// Reads a file. Its `require`s and paths are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let part = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        Ok(Self { name: part(path.file_stem()), file_name: part(path.file_name()), source: text::read(path)?, folder })
    }

    /// Lua text. Its `require`s and paths are relative to the working directory.
    pub fn from_source(name: &str, source: &str) -> Self {
        Self {
            name: name.to_owned(),
            file_name: format!("{name}.lua"),
            source: source.to_owned(),
            folder: PathBuf::new(),
        }
    }

    /// One of the scenarios that are built in, such as `ramp`.
    pub fn shipped(name: &str) -> Result<Self> {
        let found = SHIPPED.iter().find(|(known, _)| *known == name);
        let (_, source) =
            found.ok_or_else(|| suggest::unknown("scenario", name, SHIPPED.iter().map(|(known, _)| known)))?;
        Ok(Self::from_source(name, source))
    }

    pub(crate) fn all_shipped() -> impl Iterator<Item = Self> {
        SHIPPED.iter().map(|(name, source)| Self::from_source(name, source))
    }

    pub(super) fn read(&self, file: &str) -> Result<String> {
        text::read(&self.folder.join(file))
    }

    /// A module's file name and text.
    pub(super) fn module(&self, name: &str) -> Result<(String, String)> {
        let stem = name.replace('.', "/");
        if stem.split('/').any(str::is_empty) {
            return Err(Error::input(format!("{name:?} is not a module's name"))
                .hint(r#"write "lib.zones" for lib/zones.lua beside the scenario"#));
        }
        if let Some((_, source)) = MODULES.iter().find(|(known, _)| *known == stem) {
            return Ok((format!("{stem}.lua"), (*source).to_owned()));
        }
        let candidates = [format!("{stem}.lua"), format!("{stem}/init.lua")];
        match candidates.into_iter().find(|file| self.folder.join(file).exists()) {
            Some(file) => Ok((file.clone(), self.read(&file)?)),
            None => Err(Error::input(format!(
                "no module {name:?}: there is no {stem}.lua beside the scenario, and C modules are not available"
            ))),
        }
    }
}
