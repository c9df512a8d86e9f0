//! Draws a timeline as SVG. A bar is one life of an object, so a recreate breaks it and a loop repeats in every pass.

use maud::{Markup, html};

use crate::report::{
    counted,
    evidence::{Lane, Mark, MarkKind, ServiceLane, Timeline},
    printable,
};

// In pixels.
/// The width of the notes at the right. This and the next five sizes are in pixels.
const NOTES: usize = 150;
const PAGE: usize = 1_190;
const HEAD: usize = 40;
const ROW: usize = 24;
const NARROWEST_COLUMN: usize = 14;
const LETTER: usize = 7;

/// The longest label of a lane, in letters.
const LABEL: usize = 48;

const LEGEND: [(MarkKind, &str); 9] = [
    (MarkKind::Created, "created"),
    (MarkKind::Changed, "changed"),
    (MarkKind::Terminating, "being deleted"),
    (MarkKind::Deleted, "deleted"),
    (MarkKind::Recreated, "created again"),
    (MarkKind::Refused, "refused or failed"),
    (MarkKind::Differs, "differs"),
    (MarkKind::Acted, "engine acted"),
    (MarkKind::Settled, "nothing to do"),
];

/// The drawing and its legend.
pub(super) fn timeline(timeline: &Timeline) -> Markup {
    let edges = edges(timeline);
    let right = edges[timeline.columns()];
    let height = HEAD + ROW * (timeline.lanes.len() + timeline.services.len());
    let width = right + NOTES;
    html! {
        div.scroll { svg.timeline width=(width) height=(height) role="img" aria-label="What happened to each object" {
            @for pass in &timeline.passes {
                @let (left, right) = (edges[pass.columns.start], edges[pass.columns.end]);
                @if pass.round == 0 {
                    line.step x1=(left) x2=(left) y1="0" y2=(height) {}
                    text.step.failed[pass.failed] x=(left + 5) y="14" { (step_label(&pass.step, pass.failed)) }
                } @else {
                    rect.forced x=(left + 1) y="20" width=(right - left - 2) height=(height - 20) {
                        title { "Forced pass " (pass.round) ", with unchanged input" }
                    }
                    text.round x=((left + right) / 2) y="33" { "↻" (pass.round) }
                }
            }
            line.step x1=(right) x2=(right) y1="0" y2=(height) {}
            @for (row, own) in timeline.lanes.iter().enumerate() {
                g.lane.faulty[own.faulty] transform={ "translate(0 " (HEAD + ROW * row + ROW / 2) ")" } {
                    @if own.faulty { rect.row y="-11" width=(width) height="22" {} }
                    (lane(own, &edges))
                }
            }
            @for (row, own) in (timeline.lanes.len()..).zip(&timeline.services) {
                g.lane transform={ "translate(0 " (HEAD + ROW * row + ROW / 2) ")" } { (service(own, timeline, &edges)) }
            }
        } }
        p.legend {
            @for (kind, meaning) in LEGEND.iter().filter(|(kind, _)| uses(timeline, *kind)) {
                span { svg width="16" height="16" viewBox="-8 -8 16 16" { (shape(*kind, None)) } (meaning) }
            }
            @if timeline.passes.iter().any(|pass| pass.round > 0) { span { "↻ a forced pass with unchanged input" } }
            @if !timeline.services.is_empty() { span { "▇ ready endpoints: at a step's start, at their fewest, and at its end" } }
            @if timeline.hidden_lanes > 0 { span { b { (counted(timeline.hidden_lanes, "more object")) " not drawn" } } }
            @if timeline.hidden_marks > 0 { span { b { (counted(timeline.hidden_marks, "more event")) " not drawn" } } }
        }
    }
}

/// Whether some lane has a mark of this kind.
fn uses(timeline: &Timeline, kind: MarkKind) -> bool {
    timeline.lanes.iter().flat_map(|lane| &lane.marks).any(|mark| mark.kind == kind)
}

fn step_label(name: &str, failed: bool) -> String {
    format!("{}{}", shortened(name, 24), if failed { " failed" } else { "" })
}

/// Cuts the middle out of a long label: the kind is at the start, and what tells objects apart at the end.
fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<char> = printable(text).chars().collect();
    match letters.len() > most {
        true => [&letters[..most / 2 - 1], &['…'], &letters[letters.len() - most / 2..]].concat().into_iter().collect(),
        false => letters.into_iter().collect(),
    }
}

/// Where each column begins, and the last ends. A step is at least as wide as its name.
fn edges(timeline: &Timeline) -> Vec<usize> {
    let labels =
        timeline.lanes.iter().map(|lane| &lane.label).chain(timeline.services.iter().map(|service| &service.label));
    let letters = labels.map(|label| shortened(label, LABEL).chars().count()).max();
    let labels = (letters.unwrap_or(0) + 3) * LETTER;
    // The spare columns leave room for the passes that their names widen.
    let usual = (PAGE - labels - NOTES) / (timeline.columns() + timeline.passes.len() / 2).max(1);
    let usual = usual.clamp(NARROWEST_COLUMN, 44);
    let mut edges = vec![labels];
    for step in timeline.passes.chunk_by(|_, next| next.round > 0) {
        let columns: usize = step.iter().map(|pass| pass.columns.len()).sum();
        let name = step_label(&step[0].step, step[0].failed).chars().count() * LETTER + 12;
        for pass in step {
            let width = usual.max(name.div_ceil(columns)).max(3 * LETTER / pass.columns.len());
            pass.columns.clone().for_each(|column| edges.push(edges[column] + width));
        }
    }
    edges
}

/// One lane: its label, a bar for each life of the object, its marks and a note.
fn lane(lane: &Lane, edges: &[usize]) -> Markup {
    let end = edges[edges.len() - 1];
    let x = |mark: &Mark| (edges[mark.column] + edges[mark.column + 1]) / 2;
    let mut lives = Vec::new();
    let mut living = lane.existed.then_some((edges[0], false));
    for mark in &lane.marks {
        match mark.kind {
            MarkKind::Created | MarkKind::Recreated => living = Some((x(mark), mark.kind == MarkKind::Recreated)),
            MarkKind::Deleted => lives.extend(living.take().map(|life| (life, x(mark)))),
            _ => {}
        }
    }
    lives.extend(living.map(|life| (life, end)));
    let namespace = lane.object.as_ref().and_then(|key| key.namespace.as_ref()).map(|name| format!(" in {name}"));
    html! {
        text.label.engine[lane.object.is_none()] x=(edges[0] - 8) y="4" {
            (shortened(&lane.label, LABEL))
            title { (printable(&format!("{}{}", lane.label, namespace.unwrap_or_default()))) }
        }
        line.track x1=(edges[0]) x2=(end) {}
        @for ((from, again), to) in lives { rect.life.again[again] x=(from) y="-4" width=(to - from) height="8" {} }
        @for mark in &lane.marks { (shape(mark.kind, Some((x(mark), &mark.description)))) }
        text.note x=(end + 8) y="4" {
            @match (lane.recreations, lane.repeated_writes) {
                (0, 0) => {},
                (0, passes) if lane.object.is_none() => { "acts again ×" (passes) },
                (0, passes) => { "changes again ×" (passes) },
                (1, _) => "recreated",
                (times, _) => { "recreated ×" (times) },
            }
        }
    }
}

/// The lane of a Service, with a bar for its ready endpoints in each pass.
fn service(lane: &ServiceLane, timeline: &Timeline, edges: &[usize]) -> Markup {
    const HEIGHT: usize = 18;
    let end = edges[edges.len() - 1];
    let most = lane.passes.values().flatten().copied().max().unwrap_or(1);
    html! {
        text.label x=(edges[0] - 8) y="4" { (shortened(&lane.label, LABEL)) title { (printable(&lane.label)) } }
        line.track x1=(edges[0]) x2=(end) y1="9" y2="9" {}
        @for (place, levels) in &lane.passes {
            @let columns = &timeline.passes[*place].columns;
            @let edge = |third: usize| edges[columns.start] + (edges[columns.end] - edges[columns.start]) * third / 3;
            @for (third, count) in levels.iter().enumerate().filter(|(_, count)| **count > 0) {
                @let height = (HEIGHT * count / most).max(2);
                rect.ready x=(edge(third)) y=(9 - height as i64) width=(edge(third + 1) - edge(third)) height=(height) {
                    title { (counted(*count, "ready endpoint")) }
                }
            }
        }
        @if let Some((from, to)) = lane.fall { text.note x=(end + 8) y="4" { "falls from " (from) " to " (to) } }
    }
}

/// The sign of a mark, `at` a position with its description. Each has a shape of its own, so that none depends on its
/// colour.
fn shape(kind: MarkKind, at: Option<(usize, &str)>) -> Markup {
    const DISC: &str = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
    let (class, path) = match kind {
        MarkKind::Created => ("created", DISC),
        MarkKind::Recreated => ("recreated", "M-7-2h5v-5h4v5h5v4h-5v5h-4v-5h-5z"),
        MarkKind::Changed => ("changed", "M0-6 6 0 0 6-6 0z"),
        MarkKind::Terminating => ("terminating", "M-5-6h10l-10 12h10z"),
        MarkKind::Deleted => ("deleted", "M-5-5 5 5M5-5-5 5"),
        MarkKind::Refused => ("refused", "M0-6 6 5H-6z"),
        MarkKind::Differs => ("differs", "M0-5 5 0 0 5-5 0z"),
        MarkKind::Acted => ("acted", "M-4-6 6 0-4 6z"),
        MarkKind::Settled => ("settled", "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"),
    };
    html! {
        path class=(class) d=(path) transform=[at.map(|(x, _)| format!("translate({x})"))] {
            @if let Some((_, description)) = at { title { (printable(description)) } }
        }
    }
}
