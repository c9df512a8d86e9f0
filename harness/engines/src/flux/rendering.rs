//! How to make `helm template` render a delivery as Flux does.

use std::{
    cell::RefCell,
    collections::{BTreeMap, btree_map::Entry},
};

use anyhow::Result;
use driftsim_core::{
    plan::Delivery,
    recording::StepKind,
    scenario::engines::{FluxOptions, flux::CrdPolicy},
};
use driftsim_host::programs::Programs;
use serde_json::json;

use super::{installation::Installation, objects::ReleaseAddress, policy::on, post_render::FluxPostRenderer, values};
use crate::{Context, helm::Template};

/// Makes templates that render as Flux does. Their post-renderers run for as long as this lives.
#[derive(Default)]
pub struct Renderings {
    /// One post-renderer for each release and set of edits.
    post_renderers: RefCell<BTreeMap<String, FluxPostRenderer>>,
}

impl Renderings {
    /// Returns the template for a scenario's release, with the values that Flux would compose now.
    pub fn template(&self, flux: &Installation, context: &Context, delivery: &Delivery) -> Result<Template> {
        let release = ReleaseAddress::from(&delivery.unit);
        let options = &delivery.unit.settings.flux;
        let installs = delivery.kind == StepKind::Install;
        let mut template = context.template(&flux.helm, delivery)?;
        let references = options.values_from.as_deref().unwrap_or_default();
        let inline = template.values.tree();
        let composed = values::compose(&|key| flux.api().get(key), &release.namespace, references, inline)?;
        template.values = composed.unwrap_or_else(|_| inline.clone()).into();
        if !installs
            && on(options.upgrade.as_ref().and_then(|upgrade| upgrade.preserve_values))
            && let Some(stored) = flux.newest_revision(&release)?
        {
            template.values = stored.config()?.into();
        }
        self.with_options(flux, &context.programs, template, &release, options)
    }

    /// Adds what the HelmRelease at `release` does to a template.
    pub fn with_options(
        &self,
        flux: &Installation,
        programs: &Programs,
        mut template: Template,
        release: &ReleaseAddress,
        options: &FluxOptions,
    ) -> Result<Template> {
        let install = options.install.clone().unwrap_or_default();
        let upgrade = options.upgrade.clone().unwrap_or_default();
        let installs = !template.is_upgrade;
        // CRDs that Flux installs but never updates are still the release's, and go stale.
        template.skip_crds = install.crds == Some(CrdPolicy::Skip) && (installs || upgrade.crds == install.crds);
        template.keeps_old_defaults = !installs && on(upgrade.preserve_values);
        let (no_hooks, no_schema) = match installs {
            true => (install.disable_hooks, install.disable_schema_validation),
            false => (upgrade.disable_hooks, upgrade.disable_schema_validation),
        };
        template.args.extend(on(no_hooks).then(|| "--no-hooks".into()));
        template.args.extend(on(no_schema).then(|| "--skip-schema-validation".into()));
        // Even with no post-renderers of the user's, Flux adds its labels.
        let edits =
            json!([release.namespace, release.name, options.post_renderers, options.common_metadata]).to_string();
        template.args.extend(match self.post_renderers.borrow_mut().entry(edits) {
            Entry::Occupied(known) => known.get().args(),
            Entry::Vacant(new) => new.insert(FluxPostRenderer::start(&flux.helm, programs, release, options)?).args(),
        });
        Ok(template)
    }
}
