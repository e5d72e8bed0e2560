//! The programs that `--scrape` and `--profile` name, and where each is found.

use http::Uri;
use serde_json::json;

use crate::{
    api::{Access, Connector, Endpoint},
    cluster::{Cluster, Part, Port},
    error::{Error, Result},
    input::excerpt,
};

const MAX_TARGETS: usize = 32;
/// The run's own metrics start with these.
const RESERVED_NAMES: [&str; 4] = ["api", "service", "watch", "none"];

/// One `--scrape` or `--profile`.
#[derive(Clone)]
pub(crate) struct Wish {
    pub name: String,
    pub url: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Metrics,
    Profiles,
}

impl Purpose {
    fn flag(self) -> &'static str {
        match self {
            Self::Metrics => "--scrape",
            Self::Profiles => "--profile",
        }
    }

    /// The path to ask for, given that of the user's URL.
    fn path(self, given: &str) -> String {
        let given = given.trim_end_matches('/');
        match self {
            Self::Metrics if given.is_empty() => "/metrics".to_owned(),
            Self::Metrics => given.to_owned(),
            Self::Profiles => {
                let base = given.split("/debug/pprof").next().unwrap_or_default();
                format!("{base}/debug/pprof")
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Target {
    pub name: String,
    port: Port,
    pub path: String,
    /// kwok-sim has started the program, so there is only one of it.
    pub is_own: bool,
    /// The user gave its address, so it may be one of the `--exec` programs.
    pub has_url: bool,
}

impl Target {
    /// `api_server` is used only for the API server itself, so that the cluster's credentials go nowhere else.
    pub async fn endpoint(&self, api_server: &Connector) -> Result<Endpoint> {
        Ok(match &self.port {
            Port::ApiServer => Endpoint::Network(api_server.clone()),
            Port::Network(access) => Endpoint::Network(Connector::new(access).await?),
            Port::Socket(path) => Endpoint::Socket(path.clone()),
        })
    }
}

/// The targets of the wishes. With `takes_all_own`, the cluster's other programs follow them.
pub(super) fn resolve(
    wishes: &[Wish],
    takes_all_own: bool,
    purpose: Purpose,
    cluster: &Cluster,
) -> Result<Vec<Target>> {
    let flag = purpose.flag();
    if wishes.len() > MAX_TARGETS {
        return Err(Error::input(format!("{flag} may be given at most {MAX_TARGETS} times")));
    }

    let mut targets: Vec<Target> = Vec::new();
    for wish in wishes {
        check_name(&wish.name).map_err(|error| error.at(flag))?;
        let place = || format!("{flag} {}", wish.name);
        if targets.iter().any(|target| target.name == wish.name) {
            return Err(Error::input("it is given twice").at(place()));
        }
        targets.push(target_of(wish, purpose, cluster).map_err(|error| error.at(place()))?);
    }

    for part in Part::ALL.into_iter().filter(|_| takes_all_own) {
        let is_wished = wishes.iter().any(|wish| wish.name == part.name());
        if !is_wished && cluster.port_of(part).is_some() {
            targets.push(target_of(&Wish { name: part.name().to_owned(), url: None }, purpose, cluster)?);
        }
    }
    Ok(targets)
}

fn check_name(name: &str) -> Result<()> {
    // What is no name may be a URL with a password, so it is not quoted.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
    if name.is_empty() || name.len() > 63 || !name.chars().all(is_plain) {
        let error = Error::input("a program's name has 1 to 63 letters, digits, - and _");
        return Err(error.hint("write it like operator=http://127.0.0.1:8080"));
    }
    if RESERVED_NAMES.contains(&name) {
        return Err(Error::input(format!("{name} cannot name a program")));
    }
    Ok(())
}

fn target_of(Wish { name, url }: &Wish, purpose: Purpose, cluster: &Cluster) -> Result<Target> {
    let target = |port, path: &str, is_own| Target {
        name: name.clone(),
        port,
        path: purpose.path(path),
        is_own,
        has_url: url.is_some(),
    };

    if let Some(url) = url {
        let (port, path) = parse_url(url)?;
        return Ok(target(port, &path, false));
    }

    let needs_url =
        |error: Error| error.hint(format!("give its address, as in {}=http://127.0.0.1:8080", excerpt(name, 63)));
    let part = Part::named(name).map_err(needs_url)?;
    match cluster.port_of(part) {
        Some(port) => Ok(target(port, "", true)),
        None if cluster.is_shared() && part == Part::ApiServer => Ok(target(Port::ApiServer, "", false)),
        None if cluster.is_shared() => Err(needs_url(Error::input("a kubeconfig does not say where that program is"))),
        None => Err(part.is_not_started()),
    }
}

/// A path alone is one on the API server. No error quotes the URL.
fn parse_url(text: &str) -> Result<(Port, String)> {
    let url: Uri = text.parse().map_err(|error| Error::input("it is not a URL").because(error))?;
    if url.query().is_some() || url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err(Error::input("its URL may have neither a user nor a query"));
    }

    let port = match (url.scheme_str(), url.authority()) {
        (None, None) if text.starts_with('/') => Port::ApiServer,
        (Some(scheme @ ("http" | "https")), Some(address)) => {
            let server = json!({"server": format!("{scheme}://{address}")});
            Port::Network(Box::new(Access::of_server(server, json!({}))?))
        }
        _ => return Err(Error::input("its URL must start with http://, https:// or, on the API server, with /")),
    };
    Ok((port, url.path().to_owned()))
}
