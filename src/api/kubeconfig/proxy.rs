//! The proxy that the environment chooses for a server, by the rules of Go's HTTP client.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::{environment::Environment, url};
use crate::error::{Error, Result};

/// A variable that is not meant for this server is not even checked.
pub(super) fn for_server(server: &Uri, environment: &Environment, warnings: &mut Vec<String>) -> Result<Option<Uri>> {
    let has_tls = server.scheme_str() == Some("https");
    let name = if has_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some(proxy) = in_either_case(name, environment) else { return Ok(None) };

    let target = Target {
        host: url::host(server),
        address: url::host(server).parse().ok().map(|address: IpAddr| address.to_canonical()),
        port: server.port_u16().unwrap_or(if has_tls { 443 } else { 80 }),
    };
    let exceptions = in_either_case("NO_PROXY", environment).unwrap_or_default().to_lowercase();
    if target.is_loopback() || exceptions.split(',').any(|exception| target.matches(exception.trim())) {
        return Ok(None);
    }

    // Under CGI, a request's `Proxy` header arrives as this variable.
    if !has_tls && environment.get("REQUEST_METHOD").is_some() {
        return Err(Error::input("$HTTP_PROXY cannot be trusted while $REQUEST_METHOD is set"));
    }

    match url::parse_proxy(&proxy) {
        Ok(proxy) => Ok(Some(proxy)),
        Err(error) if proxy.contains("://") => Err(error.at(format!("${name}"))),
        Err(error) => {
            warnings.push(format!("${name} is not used: {error}"));
            Ok(None)
        }
    }
}

/// The upper-case variable wins, unless it is empty.
fn in_either_case(name: &str, environment: &Environment) -> Option<String> {
    environment.text(name).or_else(|| environment.text(&name.to_lowercase()))
}

/// The server, as `NO_PROXY` sees it. Names are never resolved.
struct Target<'a> {
    host: &'a str,
    /// It is set if the host is an IP address.
    address: Option<IpAddr>,
    port: u16,
}

impl Target<'_> {
    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address.is_some_and(|address| address.is_loopback())
    }

    /// `exception` is one item of `NO_PROXY`, in lower case.
    fn matches(&self, exception: &str) -> bool {
        if exception == "*" {
            return true;
        }
        if let Ok(network) = exception.parse::<IpNet>() {
            return self.address.is_some_and(|address| network.contains(&address));
        }

        let (host, port) = split_port(exception).unwrap_or((exception, ""));
        if host.is_empty() || (!port.is_empty() && port != self.port.to_string()) {
            return false;
        }

        match self.address {
            Some(address) => host.parse().is_ok_and(|listed: IpAddr| listed.to_canonical() == address),
            None => self.is_in_domain(host),
        }
    }

    /// `example.com` is that host and all below it. `.example.com` and `*.example.com` are only those below it.
    fn is_in_domain(&self, domain: &str) -> bool {
        let host = self.host.to_lowercase();
        match domain.strip_prefix("*.").or_else(|| domain.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => host == domain || host.ends_with(&format!(".{domain}")),
        }
    }
}

/// Splits `host:port` or `[host]:port`. The colons of a bare IPv6 address split nothing.
fn split_port(text: &str) -> Option<(&str, &str)> {
    match text.strip_prefix('[') {
        Some(rest) => rest.split_once("]:"),
        None => text.split_once(':').filter(|(_, port)| !port.contains(':')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let chosen = for_server(&server.parse().unwrap(), &Environment::with(variables), &mut Vec::new());
        chosen.unwrap().map(|proxy| url::host(&proxy).to_owned())
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_upper_case_wins() {
        let all = [("HTTPS_PROXY", "a"), ("https_proxy", "b"), ("HTTP_PROXY", ""), ("http_proxy", "d")];
        assert_eq!(proxy("https://k.example", &all).unwrap(), "a");
        assert_eq!(proxy("http://k.example", &all).unwrap(), "d");

        assert_eq!(proxy("https://k.example", &[("HTTP_PROXY", "a"), ("ALL_PROXY", "a")]), None);
        assert_eq!(proxy("http://k.example", &[("HTTPS_PROXY", "a")]), None);
    }

    #[test]
    fn loopback_is_never_proxied() {
        for host in ["localhost", "127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]"] {
            assert_eq!(proxy(&format!("https://{host}:1"), &[("HTTPS_PROXY", "ftp://wrong")]), None, "{host}");
        }
    }

    /// Each row has a server's address, the values of `NO_PROXY` that exempt it, and those that do not.
    const EXCEPTIONS: [(&str, &[&str], &[&str]); 4] = [
        (
            "API.k.example",
            &["*", "a,*", "k.example", ".k.example", "*.k.example", " K.Example ,,", "api.k.example:443", "example:"],
            &["", ",", ".api.k.example", "pi.k.example", "*k.example", "k.example:80", ":443", "a k.example"],
        ),
        (
            "192.0.2.7:6443",
            &["*", "192.0.2.7", "192.0.2.7:6443", "192.0.2.0/24", "x, 192.0.2.99/24", "::ffff:192.0.2.7"],
            &["192.0.2.7:443", "192.0.2.8/29", ".2.7", "192.0.2.*", "192.0.2.0/33", "::/0"],
        ),
        (
            "[2001:db8::7]:6443",
            &["2001:DB8:0::7", "[2001:db8::7]:6443", "2001:db8::/32"],
            &["[2001:db8::7]", "[2001:db8::7]:443", "0.0.0.0/0"],
        ),
        ("k.example.", &["k.example.", "."], &["k.example"]),
    ];

    #[test]
    fn no_proxy_exempts_what_it_does_in_go() {
        for (address, exempting, others) in EXCEPTIONS {
            let is_exempt =
                |list| proxy(&format!("https://{address}"), &[("HTTPS_PROXY", "p"), ("no_proxy", list)]).is_none();

            for list in exempting {
                assert!(is_exempt(list), "{list:?} must exempt {address}");
            }
            for list in others {
                assert!(!is_exempt(list), "{list:?} must not exempt {address}");
            }
        }
    }

    #[test]
    fn a_variable_that_is_no_url_is_skipped_with_a_warning() {
        let mut warnings = Vec::new();
        let environment = Environment::with(&[("HTTPS_PROXY", "no proxy")]);

        let chosen = for_server(&Uri::from_static("https://k.example"), &environment, &mut warnings);
        assert_eq!(chosen.unwrap(), None);
        assert!(warnings[0].starts_with("$HTTPS_PROXY is not used: it is not a URL"), "{warnings:?}");
    }

    #[test]
    fn a_proxy_of_an_unknown_kind_is_refused_and_not_quoted() {
        let environment = Environment::with(&[("HTTPS_PROXY", "socks4://me:hunter2@proxy")]);

        let error = for_server(&Uri::from_static("https://k.example"), &environment, &mut Vec::new()).unwrap_err();
        assert_eq!(error.to_string(), "$HTTPS_PROXY: a proxy's URL must start with http://, https:// or socks5://");
    }
}
