//! Reads which source file imports from which, following re-exports to the file that defines a name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;
use syn::{ItemMod, ItemUse, Macro, UseTree, Visibility, visit::Visit};

/// A path from the crate's root, such as `["state", "table"]`.
pub type ModulePath = Vec<String>;

/// The files that each file imports from.
pub type Graph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

/// These stand above all layers or are tests, so they may import anything.
const EXEMPT: [&str; 6] = ["lib", "main", "benchmarks", "tests", "model_tests", "fixtures"];

#[derive(Default)]
pub struct Sources(BTreeMap<ModulePath, File>);

/// The paths that one file names, as they are written.
#[derive(Default)]
struct File {
    paths: Vec<Vec<String>>,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Vec<String>>,
}

impl Sources {
    pub fn of_this_crate() -> Self {
        let mut sources = Self::default();
        sources.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        sources
    }

    /// Takes the text of each module by its path, such as `state/table`.
    pub fn of(modules: &[(&str, &str)]) -> Self {
        let mut sources = Self::default();
        for (path, text) in modules {
            sources.add(path.split('/').map(str::to_owned).collect(), text);
        }
        sources
    }

    fn add_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            if EXEMPT.contains(&name) {
                continue;
            }

            let mut module = parent.to_vec();
            if name != "mod" {
                module.push(name.to_owned());
            }

            if path.is_dir() {
                self.add_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.add(module, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    fn add(&mut self, module: ModulePath, text: &str) {
        let mut file = File::default();
        file.visit_file(&syn::parse_file(text).unwrap());
        self.0.insert(module, file);
    }

    pub fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (module, file) in &self.0 {
            let homes = file.paths.iter().filter_map(|path| self.home_of(module, path));
            graph.insert(module.clone(), homes.filter(|home| home != module).collect());
        }
        graph
    }

    /// The file that defines what `path` names in `module`. `None` means that it is in another crate.
    fn home_of(&self, module: &[String], path: &[String]) -> Option<ModulePath> {
        let mut here = module.to_vec();
        for (position, name) in path.iter().enumerate() {
            let child = [here.as_slice(), std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => here.clear(),
                "super" => drop(here.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => here = child,
                // A first name is the file's own, or comes from a `use` that is looked at by itself.
                _ if position == 0 => return None,
                _ => return self.home_of_name(here, &path[position..]),
            }
        }
        self.0.contains_key(&here).then_some(here)
    }

    /// Follows the first of `names` if `module` has only imported it.
    fn home_of_name(&self, module: ModulePath, names: &[String]) -> Option<ModulePath> {
        let file = self.0.get(&module);
        let file = file.unwrap_or_else(|| panic!("import {} from its module, not from the crate's root", names[0]));

        match file.aliases.get(&names[0]) {
            Some(origin) => self.home_of(&module, &[origin, &names[1..]].concat()),
            None => Some(module),
        }
    }
}

impl File {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(step) => self.add_use(&extended(&step.ident), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Name(leaf) => self.add_alias(&leaf.ident, extended(&leaf.ident)),
            UseTree::Rename(leaf) => self.add_alias(&leaf.rename, extended(&leaf.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.to_vec()),
        }
    }

    fn add_alias(&mut self, name: &syn::Ident, path: Vec<String>) {
        self.aliases.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// syn does not parse a macro's arguments, so paths are picked out of their text.
    fn visit_macro(&mut self, call: &Macro) {
        static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+( :: \w+)+").unwrap());

        for path in PATH.find_iter(&call.tokens.to_string()) {
            self.paths.push(path.as_str().split(" :: ").map(str::to_owned).collect());
        }
    }

    /// Only unit tests are modules within a file.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    /// `pub(in crate::load)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
