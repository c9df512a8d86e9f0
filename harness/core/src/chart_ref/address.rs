//! The address of a repository or registry, which keeps its credentials out of sight.

use std::{fmt, net::IpAddr};

use crate::InputError;

/// The address of a Helm repository, an OCI registry or a git repository. `Display` and `Debug` leave out the login and
/// the query, where tokens live.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The scheme in lower case. It is empty for git's `user@host:path`.
    scheme: String,
    login: Option<String>,
    host: String,
    path: String,
    query: Option<String>,
}

impl Address {
    /// Reads `SCHEME://[LOGIN@]HOST[:PORT][/PATH]`. No error repeats `text`: a malformed one can hide a password anywhere.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let malformed = |fault: &str| {
            InputError::new(format!("the address {fault}"))
                .help("write SCHEME://HOST[:PORT]/PATH, and percent-encode `/`, `#`, `?` and spaces in a password")
        };
        let (scheme, rest) = text.split_once("://").ok_or_else(|| malformed("has no scheme"))?;
        if scheme.is_empty() || !scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') {
            return Err(malformed("has no valid scheme"));
        }
        if rest.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(malformed("holds a space or a control character"));
        }
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        // `user:12/34@host` would pass for the host `user` with a port.
        let cut_password = login.is_none() && host.contains(':') && rest.contains('@');
        if cut_password || !is_host(host) {
            return Err(malformed("has no valid host"));
        }
        let (path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query.into())));
        let scheme = scheme.to_lowercase();
        let path = path.trim_end_matches('/').into();
        Ok(Self { scheme, login: login.map(Into::into), host: host.into(), path, query })
    }

    /// Reads git's short form of an SSH address, `[USER@]HOST:PATH`.
    pub(super) fn scp(text: &str) -> Option<Self> {
        let (authority, path) = text.split_once(':')?;
        let (user, host) = authority.split_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let plain = is_host(host) && user.is_none_or(is_host) && !path.starts_with([':', '-']) && !path.contains('@');
        let login = user.map(Into::into);
        let host = host.into();
        let path = format!(":{path}");
        plain.then_some(Self { scheme: String::new(), login, host, path, query: None })
    }

    /// The `file://` address of `path`, which is absolute and percent-encoded.
    pub(super) fn file(path: String) -> Self {
        Self { scheme: "file".into(), login: None, host: String::new(), path, query: None }
    }

    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The host, with the port if one was given.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The user and the password, still percent-encoded.
    pub fn login(&self) -> Option<(&str, &str)> {
        self.login.as_deref().map(|login| login.split_once(':').unwrap_or((login, "")))
    }

    /// The address of `name` below this one.
    pub fn join(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self.clone() }
    }

    /// The address above this one, and the last part of its path.
    pub fn split_last(&self) -> Option<(Self, &str)> {
        let (path, last) = self.path.rsplit_once('/')?;
        Some((Self { path: path.into(), ..self.clone() }, last))
    }

    /// The path with its leading `/`, or with its leading `:` in git's short form.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn has_path(&self) -> bool {
        !self.path.is_empty()
    }

    /// Whether the address is a file or a loopback host.
    pub fn is_on_this_machine(&self) -> bool {
        let name = split_port(&self.host).0.trim_matches(['[', ']']);
        self.scheme == "file" || name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    /// The address with its query, for a program that gets the login apart. Never show the result.
    pub fn expose_query(&self) -> String {
        self.text(None, self.query.as_deref())
    }

    /// The address with its login and its query. Never show the result.
    pub fn expose_all(&self) -> String {
        self.text(self.login.as_deref(), self.query.as_deref())
    }

    /// Takes this address's credentials out of what a program printed.
    pub fn scrub(&self, text: &str) -> String {
        let login = self.login.iter().filter(|_| self.public_login().is_none()).map(|login| format!("{login}@"));
        let query = self.query.iter().map(|query| format!("?{query}"));
        login.chain(query).fold(text.into(), |text, secret| text.replace(&secret, ""))
    }

    /// The login, if it may be shown. An SSH user is no secret, but over HTTP a user without a password is a token.
    fn public_login(&self) -> Option<&str> {
        self.login.as_deref().filter(|login| matches!(&*self.scheme, "ssh" | "") && !login.contains(':'))
    }

    /// Spells the address out with the given login and query.
    fn text(&self, login: Option<&str>, query: Option<&str>) -> String {
        let scheme = if self.scheme.is_empty() { String::new() } else { format!("{}://", self.scheme) };
        let login = login.map(|login| format!("{login}@")).unwrap_or_default();
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        format!("{scheme}{login}{}{}{query}", self.host, self.path)
    }
}

/// Splits `HOST[:PORT]`, where the host may be an IPv6 address in brackets.
fn split_port(host: &str) -> (&str, Option<&str>) {
    host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or((host, None), |(name, port)| (name, Some(port)))
}

/// Whether the text is a valid `HOST[:PORT]`.
fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    let valid = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(ip) => ip.parse::<IpAddr>().is_ok(),
        None => {
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c))
        }
    };
    valid && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(self.public_login(), None))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
