//! The answers of a step's probes, by their kind.

use crate::{
    history::Step,
    object::ObjectKey,
    recording::probe::{
        ContainerFailure, DeniedRequest, ImageAnswer, ImageLookup, Probe, ServiceGap, ShapingValue, UnrunWorkload,
        ValueEffects,
    },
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

/// How the containers of a workload, Job or bare pod have failed in the step.
pub fn failures_of<'r>(step: &Step<'r>, workload: &ObjectKey) -> Vec<&'r ContainerFailure> {
    let all = step.probes.iter().filter_map(|probe| if let Probe::Failure(own) = probe { Some(own) } else { None });
    all.filter(|failure| failure.workload == *workload).collect()
}

/// The workloads that were given up on in the step.
pub fn unrun_workloads<'r>(step: &Step<'r>) -> impl Iterator<Item = &'r UnrunWorkload> {
    step.probes.iter().filter_map(|probe| if let Probe::Unrun(own) = probe { Some(own) } else { None })
}

/// The requests of real pods that were refused in the step.
pub fn denied_requests<'r>(step: &Step<'r>) -> impl Iterator<Item = &'r DeniedRequest> {
    step.probes.iter().filter_map(|probe| if let Probe::Denied(own) = probe { Some(own) } else { None })
}

/// The times in the step for which a Service took no connection.
pub fn service_gaps<'r>(step: &Step<'r>) -> impl Iterator<Item = &'r ServiceGap> {
    step.probes.iter().filter_map(|probe| if let Probe::Gap(own) = probe { Some(own) } else { None })
}
