//! `cargo xtask docs`: the pages and schemas that are made from the code.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use driftsim_core::{checks::CheckId, config::ConfigFile, scenario::Scenario};

use crate::{pins, reference};

const GENERATED: &str = "<!-- Made by `cargo xtask docs`. Edit the code, not this file. -->\n";
const SCENARIO: &str = "# Scenario reference\n\nEvery key of a scenario file. [Scenarios](../guides/scenarios.md) explains how they fit together.\n";
const CONFIG: &str =
    "# driftsim.yaml reference\n\nEvery key of the file. [Settings](config.md) explains how they fit together.\n";

/// Writes each generated file. With `check`, fails instead if one is stale.
pub fn run(check: bool) -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let schema = Scenario::schema();
    let config = ConfigFile::schema();
    let programs =
        fs::read_to_string(docs.join("reference/programs.md")).context("cannot read docs/reference/programs.md")?;
    for (name, content) in [
        ("reference/programs.md", with_table(&programs, &pins::table()?)?),
        ("reference/checks.md", format!("{GENERATED}{}", checks())),
        ("reference/scenario-reference.md", format!("{GENERATED}{}", reference::page(SCENARIO, "Scenario", &schema))),
        ("reference/config-reference.md", format!("{GENERATED}{}", reference::page(CONFIG, "Config", &config))),
        ("config.schema.json", format!("{config:#}\n")),
        ("scenario.schema.json", format!("{schema:#}\n")),
    ] {
        let path = docs.join(name);
        if check {
            ensure!(
                fs::read_to_string(&path).is_ok_and(|saved| saved == content),
                "docs/{name} is stale; run `cargo xtask docs`"
            );
        } else {
            fs::write(&path, content).with_context(|| format!("cannot write docs/{name}"))?;
        }
    }
    Ok(())
}

/// Puts `table` between the two marks of a page that is otherwise written by hand.
fn with_table(page: &str, table: &str) -> Result<String> {
    const START: &str = "<!-- `cargo xtask docs` makes this table from the pins. -->\n";
    const END: &str = "<!-- End of the table. -->\n";
    let parts = page.split_once(START).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) =
        parts.with_context(|| format!("docs/reference/programs.md lacks one of these lines:\n{START}{END}"))?;
    Ok(format!("{before}{START}\n{table}\n{END}{after}"))
}

/// The page that lists and explains every check.
fn checks() -> String {
    let mut page = String::from(
        "# Checks\n\nEvery check runs after every step of every trial. `driftsim explain CHECK` prints its section.\n\
         [Reports](reports.md) says how findings become a verdict.\n\n| Check | Reports |\n|---|---|\n",
    );
    for id in CheckId::ALL {
        page += &format!("| [`{id}`](#{id}) | {} |\n", id.check().summary.trim_end_matches('.'));
    }
    for id in CheckId::ALL {
        page += &format!("\n## {id}\n\n{}\n", id.check().explanation.trim());
    }
    page
}
