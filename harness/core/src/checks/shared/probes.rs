//! The answers of a step's probes, by their kind.

use crate::{
    history::Step,
    recording::probe::{ImageAnswer, ImageLookup, Probe, ShapingValue, ValueEffects},
};

/// What the values do in each chart that the step delivers.
pub fn value_effects<'r>(step: &Step<'r>) -> impl Iterator<Item = &'r ValueEffects> {
    step.probes.iter().filter_map(|probe| if let Probe::Values(effects) = probe { Some(effects) } else { None })
}

/// The new chart's defaults that the step goes without, because it reuses the previous values.
pub fn unused_defaults<'r>(step: &Step<'r>) -> Vec<&'r ShapingValue> {
    let lists =
        step.probes.iter().filter_map(|probe| if let Probe::UnusedDefaults(all) = probe { Some(all) } else { None });
    lists.flatten().collect()
}

/// The images whose registries were to be asked before the step.
pub fn image_lookups<'r>(step: &Step<'r>) -> impl Iterator<Item = &'r ImageLookup> {
    step.probes.iter().filter_map(|probe| if let Probe::Image(lookup) = probe { Some(lookup) } else { None })
}

/// What the step has learnt of the image with this name.
pub fn image_answer<'r>(step: &Step<'r>, image: &str) -> Option<&'r ImageAnswer> {
    image_lookups(step).find(|lookup| lookup.image == image).map(|lookup| &lookup.answer)
}
