//! Single files that a chart or a manifest names by their address.

use std::{
    fs,
    io::Read,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use driftsim_core::chart_ref::Address;
use reqwest::{Url, blocking::Client, header::LOCATION, redirect::Policy};

use super::{Sources, files::MAX_BYTES, mirrors::Location};
use crate::{clock::Wait, runtime::install_tls_provider};

const LIMIT: Duration = Wait::SourceDownload.unscaled();
const MAX_REDIRECTS: usize = 10;

impl Sources {
    /// Downloads one file, without any login. Its content may end up in a report, so only a mirror leads to this
    /// machine.
    pub fn download(&self, address: &Address) -> Result<Vec<u8>> {
        install_tls_provider();
        let mut next = address.clone();
        // The user's mirror may redirect within itself.
        let mut mirror_host = None;
        for _ in 0..=MAX_REDIRECTS {
            let from = match self.locate_address(&next)? {
                Location::Address(from) => from,
                Location::Folder(root, rest) => {
                    let path: PathBuf = root.components().chain(rest.components()).collect();
                    return fs::read(&path)
                        .with_context(|| format!("cannot read {}, the mirror of {address}", path.display()));
                }
            };
            if self.is_mirrored(&next) {
                mirror_host = Some(from.host().to_string());
            }
            let url = Url::parse(&from.expose_query())?;
            let mut client = Client::builder().timeout(LIMIT).redirect(Policy::none());
            if mirror_host.as_deref() != Some(from.host()) {
                // The name must not be looked up again, since the second answer may be another.
                let vetted = elsewhere(&from)?;
                if let Some(name) = url.domain().filter(|_| !vetted.is_empty()) {
                    client = client.resolve_to_addrs(name, &vetted);
                }
            } else if from.is_on_this_machine() {
                client = client.no_proxy();
            }
            let response = client.build()?.get(url.clone()).send().and_then(|response| response.error_for_status());
            let response =
                response.map_err(reqwest::Error::without_url).with_context(|| format!("cannot download {from}"))?;
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(target) => next = Address::parse(url.join(target.to_str()?)?.as_str())?,
                None => {
                    let mut bytes = Vec::new();
                    response.take(MAX_BYTES).read_to_end(&mut bytes)?;
                    return Ok(bytes);
                }
            }
        }
        bail!("cannot download {address}: it redirects more than {MAX_REDIRECTS} times")
    }

    /// Refuses an address that leads to this machine, unless one of the user's mirrors answers for it.
    pub fn refuse_this_machine(&self, address: &Address) -> Result<()> {
        self.locate_address(address)?;
        if self.is_mirrored(address) { Ok(()) } else { elsewhere(address).map(drop) }
    }
}

/// What the host's name resolves to, or an error if that is this machine. Behind a proxy it may resolve to nothing.
fn elsewhere(address: &Address) -> Result<Vec<SocketAddr>> {
    let resolved = Url::parse(&address.to_string())?.socket_addrs(|| None).unwrap_or_default();
    ensure!(
        !address.is_on_this_machine() && !resolved.iter().any(|socket| is_local(socket.ip())),
        "{address} is on this machine, where a chart or a manifest must not read files\n  \
         help: if you trust it, name it with --mirror"
    );
    Ok(resolved)
}

/// Whether an address is this machine's. That includes link-local ones, on which clouds serve a machine's credentials.
fn is_local(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unspecified() || ip.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_refused() {
        let is_refused = |host: &str| elsewhere(&Address::parse(&format!("http://{host}/a")).unwrap()).is_err();
        for host in ["localhost:8", "127.0.0.2", "127.1", "2130706433", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_refused(host), "{host}");
        }
        assert!(!is_refused("192.0.2.1"));
    }
}
