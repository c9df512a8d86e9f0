use crate::{
    checks::lifecycle::quote,
    history::{History, Step},
    recording::{Actor, Request},
};

/// The server's words, ending with exactly one full stop.
pub fn sentence(text: &str) -> String {
    format!("{}.", quote(text, 400).trim_end_matches('.'))
}

/// The step's chart, such as `widget 2.0.0`.
pub fn chart(step: &Step) -> String {
    step.chart.as_ref().map_or("the chart".into(), |chart| format!("{} {}", chart.name, chart.version))
}

/// Who made a request, to start a sentence with. Without a request it is the engine, whose step it was.
pub fn actor(history: &History, request: Option<&Request>) -> String {
    match request.map(|request| (request.actor, &request.client)) {
        None | Some((Actor::Engine, _)) => history.header.engine.title().into(),
        Some((Actor::User, _)) => "The user".into(),
        Some((Actor::Controller, client)) => format!("The controller {client}"),
        Some((Actor::Kubernetes | Actor::Harness, client)) => format!("Kubernetes ({client})"),
    }
}
