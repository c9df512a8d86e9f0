//! Templates that call `now`. Two renderings within one second are alike, so what they show would depend on timing.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use driftsim_host::process::pause;
use regex::{Captures, Regex};

use super::Template;

/// How far a shifted chart's clock is moved: a day, an hour, a minute and a second.
const SHIFT: Duration = Duration::from_secs(90_061);

const COMMENT_OR_STRING: &str = r#"/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|`[^`]*`"#;

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?s)\{{\{{(?:{COMMENT_OR_STRING}|[^\x22`])*?\}}\}}")).unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!(r"(?s){COMMENT_OR_STRING}|[.$]?\w+")).unwrap());

/// `text` with `call` in place of each call of `now`, or `None` if it has none.
fn replace_now(text: &str, call: &str) -> Option<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\bnow\b").unwrap());
    WORD.find(text)?;
    let token = |token: &Captures| if &token[0] == "now" { call.into() } else { token[0].to_string() };
    let replaced = ACTION.replace_all(text, |action: &Captures| TOKEN.replace_all(&action[0], token).into_owned());
    (replaced != text).then(|| replaced.into())
}

impl Template {
    /// Whether the chart asks for the time. Values and any file of the chart count, because `tpl` runs them.
    pub fn calls_now(&self) -> Result<bool> {
        let files = self.chart.texts()?;
        let values = self.values.files().iter().map(|text| &**text);
        let expressions = self.values.set().iter().chain(self.values.set_string());
        let mut texts = values.chain(files.values().chain(expressions).map(String::as_str));
        Ok(texts.any(|text| replace_now(text, "").is_some()))
    }

    /// The same input with a copy of the chart, in `dir`, whose templates get another time. The chart's other files
    /// stay as they are: they may be delivered unrendered, for another program to run.
    pub(super) fn shifted(&self, dir: PathBuf) -> Result<Self> {
        // The shift stays within the month, so that a year in a notice is stable on every day.
        let today = humantime::format_rfc3339(SystemTime::now()).to_string();
        let call = format!("(now.Add {}{})", if today[8..10] < *"15" { "" } else { "-" }, SHIFT.as_nanos());
        let templates =
            self.chart.texts()?.iter().filter(|(path, _)| path.split('/').any(|folder| folder == "templates"));
        let shifted: Vec<_> = templates.filter_map(|(path, text)| Some((path, replace_now(text, &call)?))).collect();
        let changed: BTreeMap<&str, &str> = shifted.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
        Ok(Self { chart: self.chart.edited(&changed, dir)?.into(), ..self.clone() })
    }
}

/// Returns once the clock shows another second.
pub fn await_next_second() -> Result<()> {
    let passed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    pause(Duration::from_secs(1) - Duration::from_nanos(passed.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_within_an_action_is_replaced() {
        let replaced = |text: &str| replace_now(text, "X");
        assert_eq!(
            replaced("now {{ now | date \"}}\" }} {{- (now).Unix }}").unwrap(),
            "now {{ X | date \"}}\" }} {{- (X).Unix }}"
        );
        let idle = r#"# now {{/* it's "now */}} {{ .Values.now }} {{ $now }} {{ fail "gone now" }} {{ `{{ now }}` }} {{ known }}"#;
        assert_eq!(replaced(idle), None);
    }
}
