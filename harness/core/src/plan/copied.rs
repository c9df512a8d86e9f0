//! The deliveries to a release that runs on the copy of a cluster.

use std::sync::Arc;

use super::{Delivery, Source, mistake::mistake};
use crate::{InputError, copy::ClusterCopy, recording::StepKind, scenario::engines::Mistake, values::Values};

/// Marks a delivery that takes over what the `copy` runs, and gives it and the later ones the values that Helm would.
/// `earlier` are the release's deliveries so far.
pub(super) fn complete(
    delivery: &mut Delivery,
    earlier: &[Delivery],
    copy: Option<&Arc<ClusterCopy>>,
) -> Result<(), Mistake> {
    let Delivery { unit, kind, source, released, copied, .. } = delivery;
    let installs = *kind == StepKind::Install;
    if let Source::Repository(repository) = source {
        repository.copy = copy.cloned();
        *copied = installs && *released && copy.is_some();
    }
    let Source::Chart(source) = source else { return Ok(()) };
    let previous = earlier.last().filter(|_| earlier[0].copied).and_then(|previous| previous.source.values());
    match source.chart.release() {
        Some(name) if name != unit.name => {
            let message = format!("release `{}` cannot have the chart of release `{name}`", unit.name);
            return Err(mistake("chart", message, "give both the same name"));
        }
        Some(name) if installs => {
            let lacking = || {
                let help =
                    "only `upgrade`, `fix` and `drift` take a running release, and a scenario that has a `snapshot`";
                mistake("chart", format!("`release:{name}` needs a copy of its cluster"), help)
            };
            if source.gives_values {
                return Err(mistake(
                    "chart",
                    "a running release has its own values",
                    "give values to the upgrade alone",
                ));
            }
            let at_chart = |error| ("chart".to_string(), error);
            let stored = copy.ok_or_else(lacking)?.release(name, &unit.namespace).map_err(at_chart)?;
            source.values = stored.config().map_err(|error| at_chart(InputError::new(error.to_string())))?.into();
            *copied = true;
        }
        Some(name) if previous.is_none() => {
            return Err(mistake("chart", format!("no step takes `release:{name}` over"), "install that chart first"));
        }
        _ => {}
    }
    let helm = &unit.settings.helm;
    match previous {
        Some(previous) if source.gives_values && helm.keeps_values() => source.values = source.values.over(previous),
        Some(_) if !source.gives_values && helm.reset_values == Some(true) => source.values = Values::default(),
        _ => {}
    }
    Ok(())
}
