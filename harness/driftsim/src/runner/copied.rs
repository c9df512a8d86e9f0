//! Readies a plan that runs on the copy of a cluster, with what only its charts' files tell.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    copy::{ClusterCopy, StoredChart},
    plan::{Action, Cell, Delivery, Plan, Source},
    recording::Exchange,
    yaml,
};
use driftsim_engines::without_engine;
use driftsim_host::sources::Sources;

/// Puts back into the plan's copy the secrets that the plan itself gives, and gives each running release its chart.
pub(super) fn bind(plan: &Arc<Plan>, sources: &Sources) -> Result<Arc<Plan>, InputError> {
    let Some(copy) = &plan.copy else { return Ok(plan.clone()) };
    let bound = || {
        let exchange = revealed(plan, copy, sources)?;
        let copy = if exchange.is_empty() { copy.clone() } else { copy.exchanged(&exchange).into() };
        let mut bound = Plan::clone(plan);
        let mut charts = BTreeMap::new();
        for delivery in plan.deliveries().filter(|delivery| delivery.copied && delivery.source.as_chart().is_some()) {
            let (chart, limit) = stored_chart(plan, delivery, &copy, sources)?;
            charts.insert(delivery.unit.name.as_str(), chart);
            bound.file.scenario.not_checked.extend(limit);
        }
        for step in &mut bound.steps {
            let Action::Deliver(delivery) = &mut step.action else { continue };
            let Source::Chart(source) = &mut delivery.source else { continue };
            if let Some(chart) = source.chart.release().and_then(|name| charts.get(name)) {
                source.chart = chart.clone();
            }
            let values = exchange.in_values(source.values.tree());
            if values != *source.values.tree() {
                source.values.push_tree(values);
            }
        }
        anyhow::Ok(Plan { copy: Some(copy), ..bound })
    };
    bound()
        .map(Arc::new)
        .map_err(|error| error.downcast().unwrap_or_else(|other| InputError::new(format!("{other:#}"))))
}

/// The plan with a copy on which the cell's engine can be started.
pub(super) fn under(plan: &Arc<Plan>, cell: &Cell) -> Arc<Plan> {
    let Some(copy) = &plan.copy else { return plan.clone() };
    let copy = without_engine(&without_engine(copy, cell.engine.first), cell.engine.last);
    Plan { copy: Some(copy), ..Plan::clone(plan) }.into()
}

/// The way back for the secrets that the plan's values and charts hold.
fn revealed(plan: &Plan, copy: &ClusterCopy, sources: &Sources) -> Result<Exchange> {
    let given = plan.deliveries().filter_map(|delivery| delivery.source.values());
    let mut values = Vec::from_iter(given.map(|values| values.tree().clone()));
    let mut files = Vec::new();
    for reference in plan.charts.keys() {
        let Some(chart) = sources.installable(reference)? else { continue };
        for (path, text) in chart.texts()? {
            if path.rsplit('/').next() == Some("values.yaml") {
                values.extend(yaml::documents(path, text).unwrap_or_default().into_iter().map(|one| one.value));
            } else if !path.contains("crds/") && !path.ends_with(".md") && !path.ends_with(".schema.json") {
                files.push(text.clone());
            }
        }
    }
    Ok(copy.substitutes.revealed_by(&values, files.iter().map(String::as_str)))
}

/// The chart of the release that `delivery` takes over, and what a report must say is not checked with it.
fn stored_chart(
    plan: &Plan,
    delivery: &Delivery,
    copy: &ClusterCopy,
    sources: &Sources,
) -> Result<(ChartRef, Option<String>)> {
    let name = &delivery.unit.name;
    let payload = copy.release(name, &delivery.unit.namespace)?.payload()?;
    let later = plan.deliveries().filter(|later| later.unit.name == *name).filter_map(|later| later.source.as_chart());
    let next = later.map(|source| &source.chart).find(|chart| chart.release().is_none());
    let written = StoredChart::as_written(&payload);
    let limit = (next.is_some() && !written.dependencies.is_empty())
        .then(|| format!("values that only the old subcharts of release {name} read: Helm does not store subcharts"));
    if let Some(lender) = next.map(|chart| sources.installable(chart)).transpose()?.flatten()
        && let Some(chart) = sources.add_stored(name, &written, Some(&lender))?
    {
        return Ok((chart, limit));
    }
    let frozen = sources.add_stored(name, &StoredChart::frozen(&payload), None)?;
    Ok((frozen.context("a frozen chart has no dependencies")?, limit))
}
