//! Decides which servers are reached without the environment's proxy, by the rules of Go's `httpproxy` package.
//!
//! hyper-util follows curl's rules, which know no ports and no `*.` prefix, and apply `*` to no IP address.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// Whether `server` is on loopback or in `list`, which is the value of `NO_PROXY`.
pub fn is_exempt(server: &Uri, list: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    is_loopback || list.to_lowercase().split(',').any(|entry| covers(entry.trim(), &host, port))
}

fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, only_port)) if only_port.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if address.is_some() {
        return name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_are_those_of_go() {
        for (server, list, expected) in [
            ("https://localhost:6443", "", true),
            ("https://127.0.0.2", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.test", "", false),
            ("https://192.0.2.1", "*", true),
            ("https://192.0.2.1", "other.test, 192.0.2.0/24", true),
            ("https://192.0.2.1", "192.0.2.1:443", true),
            ("https://192.0.2.1:6443", "192.0.2.1:443", false),
            ("https://192.0.2.1", "2.1", false),
            ("https://[2001:db8::1]", "2001:db8::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://API.corp.test", "Corp.test", true),
            ("https://corp.test", "corp.test", true),
            ("https://corp.test", ".corp.test", false),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://mycorp.test", "corp.test,", false),
            ("https://corp.test:6443", "corp.test:6443", true),
        ] {
            assert_eq!(is_exempt(&server.parse().unwrap(), list), expected, "{server} with {list}");
        }
    }
}
