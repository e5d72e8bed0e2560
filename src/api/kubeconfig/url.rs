//! The URLs of servers and proxies. They may hold a password, so no error quotes one.

use http::Uri;

use crate::error::{Error, Result};

const SOCKS_PORT: u16 = 1080;

/// Reads a URL that has a host. `default_scheme` is put before one that has no scheme. A query is dropped.
pub(super) fn parse(text: &str, default_scheme: &str) -> Result<Uri> {
    let (scheme, rest) = text.split_once("://").unwrap_or((default_scheme, text));
    let rest = rest.split(['?', '#']).next().unwrap_or_default();

    // `InvalidUri` does not quote the text, so it is safe to keep.
    let url = Uri::try_from(format!("{}://{rest}", scheme.to_lowercase()))
        .map_err(|error| Error::input("it is not a URL").because(error))?;
    if host(&url).is_empty() {
        return Err(Error::input("it has no host"));
    }

    // `Uri` takes a wrong port for a missing one, which would lead to another server.
    let address = host_and_port(&url);
    let has_no_port = Some(address.trim_end_matches(':')) == url.host();
    if !has_no_port && url.port_u16().is_none() {
        return Err(Error::input("its port is not a number up to 65535"));
    }
    Ok(url)
}

/// Reads a proxy's URL. Without a scheme, it is an HTTP proxy.
pub(super) fn parse_proxy(text: &str) -> Result<Uri> {
    let url = parse(text, "http")?;
    match (url.scheme_str(), url.authority()) {
        (Some("socks5" | "socks5h"), Some(authority)) if url.port().is_none() => {
            parse(&format!("{}:{SOCKS_PORT}", authority.as_str().trim_end_matches(':')), "socks5")
        }
        (Some("http" | "https" | "socks5" | "socks5h"), _) => Ok(url),
        _ => Err(Error::input("a proxy's URL must start with http://, https:// or socks5://")),
    }
}

/// The host, without the brackets of an IPv6 address.
pub(super) fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// The URL without its user, its password and any final slash.
pub(super) fn describe(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let path = url.path().trim_end_matches('/');
    format!("{scheme}://{}{path}", host_and_port(url))
}

fn host_and_port(url: &Uri) -> &str {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_gets_its_scheme_and_port() {
        for (text, expected) in [
            ("proxy:3128", "http://proxy:3128"),
            ("me:p%40ss@proxy:3128/", "http://proxy:3128"),
            ("me:p@ss@proxy", "http://proxy"),
            ("HTTPS://proxy", "https://proxy"),
            ("SOCKS5://me:pass@proxy", "socks5://proxy:1080"),
            ("socks5h://[::1]:9", "socks5h://[::1]:9"),
        ] {
            assert_eq!(describe(&parse_proxy(text).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn a_wrong_url_is_refused_and_not_quoted() {
        for text in ["https://hunter2:99999", "https://me:hunter2/x@host", "https://:1/hunter2", "hunter2 x", ""] {
            let error = parse(text, "https").unwrap_err();
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }
}
