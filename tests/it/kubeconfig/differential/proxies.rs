//! When a proxy is used.
//!
//! Go takes neither `LOCALHOST` nor `0.0.0.0` for loopback, yet both lead to the test's own servers. The cases can
//! therefore show a direct connection to a server that a proxy could have been used for.

use serde_json::json;

use super::case::{AT_A, Case};

const NAME: &str = "https://LOCALHOST:<a-port>";
const ADDRESS: &str = "https://0.0.0.0:<a-port>";
const PLAIN: &str = "http://0.0.0.0:<plain-port>";
const TUNNELLED: &str = "a, default, Bearer for-a, tunnelled";

fn to(server: &str, case: Case) -> Case {
    case.cluster(json!({"server": server, "tls-server-name": "localhost"}))
}

/// The name of the case is the value of `NO_PROXY`.
fn except(server: &str, list: &'static str, visit: &'static str) -> Case {
    to(server, Case::reaches(list, visit)).env("HTTPS_PROXY", "http://<proxy>").env("NO_PROXY", list)
}

pub fn all() -> Vec<Case> {
    let logged_in = "plain, default, proxy-authorization: Basic bWU6cA==, forwarded";

    vec![
        to(NAME, Case::reaches("upper case", TUNNELLED)).env("HTTPS_PROXY", "http://<proxy>").env("https_proxy", "<b>"),
        to(NAME, Case::reaches("lower case", TUNNELLED)).env("HTTPS_PROXY", "").env("https_proxy", "http://<proxy>/"),
        to(NAME, Case::reaches("no scheme", TUNNELLED)).env("HTTPS_PROXY", "me:p@<proxy>"),
        to(NAME, Case::reaches("no URL", AT_A)).env("HTTPS_PROXY", "<proxy> x"),
        to(NAME, Case::reaches("other variables", AT_A)).env("HTTP_PROXY", "<proxy>").env("ALL_PROXY", "<proxy>"),
        to(PLAIN, Case::reaches("HTTP_PROXY", logged_in)).env("http_proxy", "http://me:p@<proxy>"),
        to(PLAIN, Case::reaches("HTTPS_PROXY without TLS", "plain, default")).env("HTTPS_PROXY", "<proxy>"),
        to(PLAIN, Case::refused("CGI", "REQUEST_METHOD")).env("HTTP_PROXY", "<proxy>").env("REQUEST_METHOD", "GET"),
        except("https://<a>", "", AT_A),
        except("https://localhost:<a-port>", "other", AT_A),
        except(NAME, "*", AT_A),
        except(NAME, "x,, localhost ,", AT_A),
        except(NAME, "localhost:<a-port>", AT_A),
        except(NAME, "localhost:1,.localhost,*.localhost,host,127.0.0.1", TUNNELLED),
        except(NAME, "upper case wins", TUNNELLED).env("no_proxy", "*"),
        except(NAME, "", AT_A).env("no_proxy", "*"),
        except(ADDRESS, "0.0.0.0", AT_A),
        except(ADDRESS, "x, 0.1.2.3/8", AT_A),
        except(ADDRESS, "0.0.0.0:1,1.0.0.0/8,.0,0.0.0.*,::/0", TUNNELLED),
        Case::reaches("proxy-url wins, even on loopback", TUNNELLED)
            .cluster(json!({"proxy-url": "http://<proxy>"}))
            .env("HTTPS_PROXY", "<b>")
            .env("NO_PROXY", "*"),
        Case::reaches("an HTTPS proxy of the cluster's authority", TUNNELLED)
            .cluster(json!({"proxy-url": "https://<tls-proxy>"})),
        Case::fails("an HTTPS proxy that nobody vouches for", "issued the proxy's certificate")
            .cluster(json!({"proxy-url": "https://<unknown-proxy>"})),
        Case::refused("a proxy-url of an unknown kind", "proxy-url: a proxy's URL must start with")
            .cluster(json!({"proxy-url": "ftp://me:hunter2@<proxy>"})),
    ]
}
