//! Templates that call `now`. Two renderings within one second are alike, so what they show would depend on timing.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use driftsim_host::process::pause;

use super::{Template, actions::replace_now};

/// How far a shifted chart's clock is moved: a day, an hour, a minute and a second.
const SHIFT: Duration = Duration::from_secs(90_061);

impl Template {
    /// Whether the chart asks for the time. Values and any file of the chart count, because `tpl` runs them.
    pub fn calls_now(&self) -> Result<bool> {
        let mut templates = self.chart.texts()?.iter().filter(|(path, _)| is_template(path));
        Ok(templates.any(|(_, text)| replace_now(text, "").is_some()) || self.calls_now_beyond_templates()?)
    }

    /// Whether a value or another file than a template asks for the time. A [shifted](Self::shifted) chart gives those
    /// the real one.
    pub(super) fn calls_now_beyond_templates(&self) -> Result<bool> {
        let files = self.chart.texts()?.iter().filter(|(path, _)| !is_template(path)).map(|(_, text)| text);
        let values = self.values.files().iter().map(|text| &**text);
        let expressions = self.values.set().iter().chain(self.values.set_string());
        let mut texts = values.chain(files.chain(expressions).map(String::as_str));
        Ok(texts.any(|text| replace_now(text, "").is_some()))
    }

    /// The same input with a copy of the chart, in `dir`, whose templates get another time. The chart's other files
    /// stay as they are: they may be delivered unrendered, for another program to run.
    pub(super) fn shifted(&self, dir: PathBuf) -> Result<Self> {
        // The shift stays within the month, so that a year in a notice is stable on every day.
        let today = humantime::format_rfc3339(SystemTime::now()).to_string();
        let call = format!("(now.Add {}{})", if today[8..10] < *"15" { "" } else { "-" }, SHIFT.as_nanos());
        let templates = self.chart.texts()?.iter().filter(|(path, _)| is_template(path));
        let shifted: Vec<_> = templates.filter_map(|(path, text)| Some((path, replace_now(text, &call)?))).collect();
        let changed: BTreeMap<&str, &str> = shifted.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
        Ok(Self { chart: self.chart.edited(&changed, dir)?.into(), ..self.clone() })
    }
}

fn is_template(path: &str) -> bool {
    path.split('/').any(|folder| folder == "templates")
}

/// Returns once the clock shows another second than it did at `earlier`.
pub fn await_second_after(earlier: SystemTime) -> Result<()> {
    let into_its_second = earlier.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().subsec_nanos();
    let rest = Duration::from_secs(1) - Duration::from_nanos(into_its_second.into());
    pause(rest.saturating_sub(earlier.elapsed().unwrap_or_default()))
}
