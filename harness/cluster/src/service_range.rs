//! The addresses that Services get.
//!
//! An API server takes its range at the start, and a fixed `clusterIP` shows only when an engine sends it. So the
//! refusal of one ends the trial, which starts again on a cluster whose range holds the address. No range is ever
//! routed: the API server reaches every Service through the egress proxy.

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    net::{IpAddr, Ipv4Addr},
    path::Path,
};

use anyhow::{Context, Result};
use driftsim_core::{object::text, recording::Actor};
use ipnet::IpNet;
use serde_json::Value;

use crate::credentials::user_name;

/// The widest range that an API server before 1.33 takes.
const WIDEST: u8 = 12;
const WIDEST_IPV6: u8 = 108;
/// An address in kubeadm's default range.
const USUAL: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 0);

/// The addresses from which an API server gives Services theirs: one block, or one of each family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceRange {
    primary: IpNet,
    secondary: Option<IpNet>,
    /// Whether the range is that of the user's cluster, which would refuse whatever it refuses.
    is_copied: bool,
}

/// The default range is a block that RFC 5737 keeps for documentation.
impl Default for ServiceRange {
    fn default() -> Self {
        Self::around(Ipv4Addr::new(192, 0, 2, 0), 24)
    }
}

impl fmt::Display for ServiceRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.primary)?;
        self.secondary.iter().try_for_each(|block| write!(f, ",{block}"))
    }
}

impl ServiceRange {
    /// Returns the range of this prefix length that holds the address.
    fn around(address: Ipv4Addr, prefix: u8) -> Self {
        Self { primary: IpNet::new_assert(address.into(), prefix).trunc(), secondary: None, is_copied: false }
    }

    /// Returns the range of a copied cluster, from the texts of its blocks.
    pub(crate) fn copied(blocks: &[String]) -> Self {
        let mut blocks = blocks.iter().filter_map(|block| block.parse().ok());
        let primary = blocks.next().unwrap_or(Self::around(USUAL, WIDEST).primary);
        Self { primary, secondary: blocks.next(), is_copied: true }
    }

    /// Returns the widest block that every API server takes and that holds the address.
    pub(crate) fn widest_block(address: IpAddr) -> IpNet {
        IpNet::new_assert(address, if address.is_ipv4() { WIDEST } else { WIDEST_IPV6 }).trunc()
    }

    /// Whether the range was chosen to suit a chart's Services.
    pub(crate) fn is_adapted(self) -> bool {
        self != Self::default() && !self.is_copied
    }

    /// Whether a Service may have this address. A copied cluster may have added further ranges.
    pub(crate) fn contains(self, address: IpAddr) -> bool {
        self.is_copied || self.primary.contains(&address)
    }

    /// Reads the API server's refusal of a Service. Returns `None` if every cluster would refuse that Service.
    fn explain(self, message: &str) -> Option<Unallocated> {
        let fixed = message.split_once("failed to allocate IP ").and_then(|(_, rest)| rest.split(':').next());
        let address = match fixed.and_then(|address| address.parse::<Ipv4Addr>().ok()) {
            _ if self.is_copied => return None,
            Some(address) if self.contains(address.into()) || !is_unicast(address) => return None,
            Some(address) => Some(address),
            None if message.contains("serviceIP: range is full") => Some(USUAL),
            None if message.contains("not configured") => None,
            None => return None,
        };
        let needs = address.filter(|_| self == Self::default()).map(|address| Self::around(address, WIDEST));
        Some(Unallocated { range: self, message: message.into(), needs })
    }
}

fn is_unicast(address: Ipv4Addr) -> bool {
    !(address.is_loopback() || address.is_link_local() || matches!(address.octets()[0], 0 | 224..))
}

/// A Service that this cluster has no address for, although another cluster would.
pub(crate) struct Unallocated {
    range: ServiceRange,
    message: String,
    /// The range with which a new cluster would have an address for the Service, if there is one.
    pub needs: Option<ServiceRange>,
}

impl fmt::Display for Unallocated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { range, message, .. } = self;
        write!(f, "the local cluster has one range for Services, {range}, and no IPv6: {message}")?;
        f.write_str("\n  help: set values that fit one IPv4 range, or use --cluster existing")
    }
}

/// Follows the audit log for the first Service that the range is to blame for.
pub(crate) struct Allocations {
    range: ServiceRange,
    log: BufReader<File>,
    /// The start of a line that the server is still writing.
    line: Vec<u8>,
    refused: Option<Unallocated>,
}

impl Allocations {
    pub fn follow(audit_log: &Path, range: ServiceRange) -> Result<Self> {
        let log = File::open(audit_log).with_context(|| format!("cannot read {}", audit_log.display()))?;
        Ok(Self { range, log: BufReader::new(log), line: Vec::new(), refused: None })
    }

    /// Reads the log's new lines, and returns the first Service so far that the range is to blame for.
    pub fn first_refused(&mut self) -> Result<Option<&Unallocated>> {
        while self.refused.is_none() && self.log.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let line = String::from_utf8_lossy(&self.line);
            if line.contains(r#""resource":"services""#) {
                let entry: Value = serde_json::from_str(&line).context("the audit log has a damaged line")?;
                // A probe's dry run is no step of the trial.
                if entry["user"]["username"] != user_name(Actor::Harness) {
                    self.refused = self.range.explain(text(&entry["responseStatus"]["message"]));
                }
            }
            self.line.clear();
        }
        Ok(self.refused.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns `None` where the chart is to blame, and `Some(None)` where the cluster is and no range would do.
    fn needs(range: ServiceRange, address: &str) -> Option<Option<String>> {
        let message = format!("Service \"dns\" is invalid: failed to allocate IP {address}: not in the valid range");
        range.explain(&message).map(|refused| refused.needs.map(|range| range.to_string()))
    }

    #[test]
    fn a_fixed_address_asks_for_the_widest_range_around_it() {
        for (address, range) in
            [("10.96.0.53", "10.96.0.0/12"), ("10.43.0.10", "10.32.0.0/12"), ("172.20.0.10", "172.16.0.0/12")]
        {
            assert_eq!(needs(ServiceRange::default(), address), Some(Some(range.into())));
        }
    }

    #[test]
    fn a_taken_or_impossible_address_is_the_charts_fault_and_a_second_range_is_not() {
        let usual = ServiceRange::around(USUAL, WIDEST);
        assert_eq!(needs(usual, "10.96.0.1"), None);
        assert_eq!(needs(ServiceRange::default(), "127.0.0.1"), None);
        assert_eq!(needs(usual, "172.20.0.10"), Some(None));
    }
}
