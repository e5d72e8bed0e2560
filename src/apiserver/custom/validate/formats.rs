//! The values of a schema's `format`. kube-apiserver checks them only on strings.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{apiserver::re2, names};

/// A format that is not listed here accepts every value.
pub(super) fn fits(format: &str, text: &str) -> bool {
    let matches = |pattern: &str| re2::compile(pattern).is_some_and(|regex| regex.is_match(text));

    match format {
        "date-time" | "datetime" => text.parse::<jiff::Timestamp>().is_ok(),
        "date" => text.parse::<jiff::civil::Date>().is_ok(),
        "ipv4" => text.parse::<std::net::Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<std::net::Ipv6Addr>().is_ok(),
        "cidr" => text.parse::<ipnet::IpNet>().is_ok(),
        "uuid" => text.parse::<uuid::Uuid>().is_ok(),
        "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "k8s-short-name" => names::is_dns_label(text),
        "k8s-long-name" => names::is_dns_subdomain(text),
        // These take the outline of a value, and leave its finer rules out.
        "email" => matches(r"^.+@[^@\s]+$"),
        "uri" => matches(r"^(/|[A-Za-z][A-Za-z0-9+.-]*:)"),
        "hostname" => matches(r"^[\pL\pS\d]([\pL\pS\d.-]*[\pL\pS\d])?$"),
        "mac" => matches(r"^[[:xdigit:]]{2,4}([:.-][[:xdigit:]]{2,4}){2,19}$"),
        "duration" => matches(r"^0$|\d\s*\pL"),
        _ => true,
    }
}
