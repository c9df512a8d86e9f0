//! The node ports that a cluster must allow for its base to run.

use std::{collections::BTreeSet, ops::RangeInclusive};

use anyhow::Result;
use driftsim_core::object::{ObjectKey, items};
use driftsim_engines::{UnitGraph, UnitLoader};

/// Kubernetes' default range.
const USUAL: RangeInclusive<u64> = 30_000..=32_767;

/// The narrowest range that has the usual node ports and those of the base's `units`. `None` if that is the usual one.
pub(super) fn range_for(
    unit_loader: &UnitLoader,
    base: &UnitGraph,
    units: &BTreeSet<ObjectKey>,
) -> Result<Option<String>> {
    let mut lowest = *USUAL.start();
    let mut highest = *USUAL.end();
    for unit in units.iter().filter(|unit| base.units.contains_key(unit)) {
        let content = unit_loader.load(base, unit)?;
        let services = content.all().filter(|object| object.key().is("", "Service"));
        let ports =
            services.flat_map(|service| items(&service["spec"]["ports"])).filter_map(|port| port["nodePort"].as_u64());
        for port in ports.filter(|port| (1..=u16::MAX.into()).contains(port)) {
            lowest = lowest.min(port);
            highest = highest.max(port);
        }
    }
    Ok(((lowest..=highest) != USUAL).then(|| format!("{lowest}-{highest}")))
}
