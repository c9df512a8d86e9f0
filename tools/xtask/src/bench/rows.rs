//! The targets, and the tables that hold the results against them.

use super::{
    Results,
    measure::{Sample, median, middle},
    work::{Benchmark, Side, Work, Work::*},
};

/// A group of targets that can be chosen by name on the command line.
pub struct TargetRow {
    pub name: &'static str,
    /// Each target's title, what it measures, and the bound that it must meet.
    targets: &'static [(&'static str, Figure, Bound)],
}

/// A number that is worked out from the samples.
enum Figure {
    /// The first work's median time divided by the second's. A suite's time counts for one of its trials.
    Ratio(Work, Work),
    /// The same for their CPU times.
    CpuRatio(Work, Work),
    /// The median, over the public charts, of each one's time divided by its floor's.
    MedianChart,
    /// The largest of those ratios.
    WorstChart,
    /// The median of driftsim's peak memory.
    Megabytes(Work),
    /// The median time.
    Seconds(Work),
    /// The median CPU time for each hundred of the work's size.
    CpuPerHundred(Work),
}

/// The limit that a figure must keep to.
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

use Bound::{AtLeast, AtMost};
use Figure::{CpuPerHundred, CpuRatio, MedianChart, Megabytes, Ratio, Seconds, WorstChart};

pub static ROWS: [TargetRow; 13] = [
    TargetRow { name: "helm", targets: &[("Helm trial ÷ floor", Ratio(Helm, Floor), AtMost(1.0))] },
    TargetRow {
        name: "charts",
        targets: &[
            ("public charts ÷ their floors, median", MedianChart, AtMost(1.15)),
            ("the same for the slowest chart", WorstChart, AtMost(1.5)),
        ],
    },
    TargetRow {
        name: "kind",
        targets: &[
            ("kind and ct ÷ Helm trial", Ratio(Kind, Helm), AtLeast(7.0)),
            ("trial on kind ÷ kind and ct", Ratio(TrialOnKind, Kind), AtMost(0.8)),
            ("one trial of a suite on kind ÷ kind and ct", Ratio(SuiteOnKind, Kind), AtMost(0.5)),
        ],
    },
    TargetRow { name: "argocd", targets: &[("Argo CD trial ÷ floor", Ratio(ArgoCd, Floor), AtMost(4.0))] },
    TargetRow { name: "flux-model", targets: &[("Flux model trial ÷ floor", Ratio(FluxModel, Floor), AtMost(2.5))] },
    TargetRow {
        name: "flux-real",
        targets: &[("real Flux trial ÷ bare Flux", Ratio(FluxReal, BareFlux), AtMost(1.2))],
    },
    TargetRow {
        name: "suite",
        targets: &[
            ("one Helm trial of a suite ÷ floor", Ratio(Suite, Floor), AtMost(0.25)),
            ("one Argo CD trial of a suite ÷ floor", Ratio(ArgoCdSuite, Floor), AtMost(0.8)),
        ],
    },
    TargetRow {
        name: "objects",
        targets: &[
            ("large chart ÷ small chart", Ratio(LargeChart, SmallChart), AtMost(11.0)),
            ("large chart ÷ its floor", Ratio(LargeChart, LargeFloor), AtMost(1.3)),
            ("the harness's peak memory, large chart", Megabytes(LargeChart), AtMost(100.0)),
        ],
    },
    TargetRow {
        name: "repo",
        targets: &[
            ("one change in the large repository ÷ that release alone", Ratio(OneOfMany, OneAlone), AtMost(1.5)),
            ("large repository ÷ small repository", Ratio(LargeRepository, SmallRepository), AtMost(11.0)),
        ],
    },
    TargetRow {
        name: "plan",
        targets: &[
            ("CPU time of a first plan ÷ the earlier driftsim's", CpuRatio(FirstPlan, EarlierPlan), AtMost(0.5)),
            ("the same with kept builds", CpuRatio(KeptPlan, EarlierPlan), AtMost(0.05)),
            ("the harness's peak memory, plan under Argo CD", Megabytes(ArgoCdPlan), AtMost(400.0)),
        ],
    },
    TargetRow {
        name: "gate",
        targets: &[
            ("1,000 changed charts ÷ 100", Ratio(LargeGate, SmallGate), AtMost(11.0)),
            ("CPU seconds per 100 charts", CpuPerHundred(LargeGate), AtMost(1.0)),
        ],
    },
    TargetRow {
        name: "replay",
        targets: &[
            ("long replay ÷ parsing its file", Ratio(LongReplay, Parse), AtMost(1.3)),
            ("long replay ÷ short replay", Ratio(LongReplay, ShortReplay), AtMost(11.0)),
        ],
    },
    TargetRow {
        name: "copy",
        targets: &[
            ("upgrade of a running release ÷ Helm trial", Ratio(Rehearsal, Helm), AtMost(1.3)),
            ("snapshot from a large cluster", Seconds(Snapshot), AtMost(10.0)),
            ("peak memory of that snapshot", Megabytes(Snapshot), AtMost(300.0)),
        ],
    },
];

impl TargetRow {
    /// The pieces of work that the row's figures need.
    pub fn work(&self, bench: &Benchmark) -> Vec<Work> {
        let of_figure = |figure: &Figure| match *figure {
            Ratio(first, second) | CpuRatio(first, second) => vec![first, second],
            Megabytes(only) | Seconds(only) | CpuPerHundred(only) => vec![only],
            MedianChart | WorstChart => (0..bench.charts.len())
                .flat_map(|number| [Public(number, Side::Trial), Public(number, Side::Floor)])
                .collect(),
        };
        self.targets.iter().flat_map(|(_, figure, _)| of_figure(figure)).collect()
    }
}

/// The results in Markdown: a table of the targets, and one of the times behind them.
pub fn tables(bench: &Benchmark, rows: &[&TargetRow], results: &Results) -> String {
    let mut text = String::from("| Row | Figure | Target | Measured | Met |\n|---|---|---|---|---|\n");
    for row in rows {
        for (title, figure, bound) in row.targets {
            text += &format!("| `{}` | {title} | {} |\n", row.name, cells(bench, figure, bound, results));
        }
    }
    text += "\n| Work | Runs | Median, s | Range, s | CPU, s |\n|---|---|---|---|---|\n";
    for (work, samples) in results.iter().filter_map(|(work, result)| Some((work, result.as_ref().ok()?))) {
        let times = || samples.iter().map(|sample| sample.seconds);
        let least = times().fold(f64::MAX, f64::min);
        let most = times().fold(0.0, f64::max);
        // The node's processes are Docker's children, not ours.
        let cpu = if matches!(work, Kind | TrialOnKind | SuiteOnKind) {
            "-".into()
        } else {
            format!("{:.1}", median(samples, |sample| sample.cpu_seconds))
        };
        let title = bench.title(*work);
        let runs = samples.len();
        let seconds = median(samples, |sample| sample.seconds);
        text += &format!("| {title} | {runs} | {seconds:.2} | {least:.2} to {most:.2} | {cpu} |\n");
    }
    format!("{text}\n{}\n", bench.setting())
}

/// The last three cells of a target's line: its bound, its figure and whether it is met.
fn cells(bench: &Benchmark, figure: &Figure, bound: &Bound, results: &Results) -> String {
    let of = |work: &Work, field: fn(&Sample) -> f64| results[work].as_ref().map(|samples| median(samples, field));
    let seconds = |work: &Work| of(work, |sample| sample.seconds).map(|time| time / bench.trials(*work) as f64);
    let cpu = |work: &Work| of(work, |sample| sample.cpu_seconds);
    let no_charts = String::from("name a folder of charts with --charts");
    let of_chart = |number| Ok(seconds(&Public(number, Side::Trial))? / seconds(&Public(number, Side::Floor))?);
    let of_charts = || match bench.charts.len() {
        0 => Err(&no_charts),
        count => (0..count).map(of_chart).collect::<Result<Vec<f64>, _>>(),
    };
    let (value, unit) = match figure {
        MedianChart => (of_charts().map(middle), "×"),
        WorstChart => (of_charts().map(|ratios| ratios.into_iter().fold(0.0, f64::max)), "×"),
        Ratio(first, second) => (seconds(first).and_then(|first| Ok(first / seconds(second)?)), "×"),
        CpuRatio(first, second) => (cpu(first).and_then(|first| Ok(first / cpu(second)?)), "×"),
        Megabytes(work) => (of(work, |sample| sample.megabytes), "MB"),
        Seconds(work) => (seconds(work), "s"),
        CpuPerHundred(work) => (cpu(work).map(|time| time * 100.0 / bench.size(*work) as f64), "s"),
    };
    let (words, limit) = match bound {
        AtMost(limit) => ("at most", *limit),
        AtLeast(limit) => ("at least", *limit),
    };
    let outcome = match value {
        Ok(value) => {
            let met = if matches!(bound, AtMost(_)) { value <= limit } else { value >= limit };
            let digits = if unit == "MB" { 0 } else { 2 };
            format!("{value:.digits$} {unit} | {}", if met { "yes" } else { "no" })
        }
        Err(reason) => format!("not measured: {} | -", reason.lines().next().unwrap_or_default().replace('|', "/")),
    };
    format!("{words} {limit} {unit} | {outcome}")
}
