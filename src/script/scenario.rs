//! A scenario's text, and where its modules and files come from.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, Result},
    input::{suggest, text},
};

/// A file that is built into the program.
struct Embedded {
    /// Its path within its folder, without any `.lua`.
    name: &'static str,
    source: &'static str,
}

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        &[$(Embedded { name: $name, source: include_str!(concat!("../../", $folder, "/", $name, ".lua")) }),*]
    };
}

const SHIPPED: &[Embedded] = embedded!("scenarios":
    "ramp", "scheduler-basic", "scheduler-anti-affinity", "scheduler-affinity", "scheduler-node-affinity",
    "scheduler-spread", "scheduler-preemption", "scheduler-unschedulable", "scheduler-churn",
    "scheduler-dra", "scheduler-volumes",
    "density", "deployment-churn", "job-burst", "zone-failure", "pod-chaos", "controller-knee", "node-group",
    "read-load", "watch-fanout",
    "cluster-density", "api-intensive", "trace-replay", "bin-packing"
);
const MODULES: &[Embedded] = embedded!("lua":
    "kwok-sim/standard", "kwok-sim/search", "kwok-sim/placement", "kwok-sim/devices", "kwok-sim/volumes"
);

const SAMPLE_TRACE: Embedded =
    Embedded { name: "data/sample-trace.csv", source: include_str!("../../scenarios/data/sample-trace.csv") };

/// Whether `file`, as Lua's messages name it, is one of the modules that are built in.
pub(super) fn is_shipped_module(file: &str) -> bool {
    let stem = file.strip_suffix(".lua");
    MODULES.iter().any(|module| stem == Some(module.name))
}

/// What `require` loads.
pub(super) struct Module {
    pub file_name: String,
    pub source: String,
}

/// A Lua program that describes load.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    /// The name by which errors and tracebacks know it.
    pub(super) file_name: String,
    pub(crate) source: String,
    folder: PathBuf,
    is_shipped: bool,
}

impl Scenario {
    /// Reads a file. Its `require`s and paths are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text_of = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();

        Ok(Self {
            name: text_of(path.file_stem()),
            file_name: text_of(path.file_name()),
            source: text::read(path)?,
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
            is_shipped: false,
        })
    }

    /// Lua text. Its `require`s and paths are relative to the working directory.
    pub fn from_source(name: &str, source: &str) -> Self {
        Self {
            name: name.to_owned(),
            file_name: format!("{name}.lua"),
            source: source.to_owned(),
            folder: PathBuf::new(),
            is_shipped: false,
        }
    }

    /// One of the scenarios that are built in, such as `ramp`.
    pub fn shipped(name: &str) -> Result<Self> {
        match SHIPPED.iter().find(|scenario| scenario.name == name) {
            Some(scenario) => Ok(Self::from_embedded(scenario)),
            None => Err(suggest::unknown("scenario", name, SHIPPED.iter().map(|scenario| scenario.name))),
        }
    }

    pub(crate) fn all_shipped() -> impl Iterator<Item = Self> {
        SHIPPED.iter().map(Self::from_embedded)
    }

    fn from_embedded(scenario: &Embedded) -> Self {
        Self { is_shipped: true, ..Self::from_source(scenario.name, scenario.source) }
    }

    /// The text of a file that is built in beside a shipped scenario. A printed copy of that scenario finds it too.
    pub(super) fn shipped_file(&self, path: &str) -> Option<&'static str> {
        let is_copy = || self.source.contains(SAMPLE_TRACE.name) && !self.locate(path).exists();
        (path == SAMPLE_TRACE.name && (self.is_shipped || is_copy())).then_some(SAMPLE_TRACE.source)
    }

    /// Where a path that is relative to the scenario leads.
    pub(super) fn locate(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    /// Reads a file whose path is relative to the scenario.
    pub(super) fn read(&self, file: &str) -> Result<String> {
        text::read(&self.locate(file))
    }

    /// Finds a module among those that are built in, or else beside the scenario.
    pub(super) fn module(&self, name: &str) -> Result<Module> {
        let stem = name.replace('.', "/");
        if stem.split('/').any(str::is_empty) {
            let error = Error::input(format!("{name:?} is not a module's name"));
            return Err(error.hint(r#"write "lib.zones" for lib/zones.lua beside the scenario"#));
        }

        if let Some(shipped) = MODULES.iter().find(|module| module.name == stem) {
            return Ok(Module { file_name: format!("{stem}.lua"), source: shipped.source.to_owned() });
        }

        for file_name in [format!("{stem}.lua"), format!("{stem}/init.lua")] {
            if self.folder.join(&file_name).exists() {
                let source = self.read(&file_name)?;
                return Ok(Module { file_name, source });
            }
        }
        Err(Error::input(format!(
            "no module {name:?}: there is no {stem}.lua beside the scenario, and C modules are not available"
        )))
    }
}
