//! The benchmark, the check of the code's structure, and generators for the files that are made from the code. With
//! `--check` each generator fails if its files are stale.

mod bench;
mod docs;
mod pins;
mod reference;
mod structure;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["docs"] => docs::run(false),
        ["docs", "--check"] => docs::run(true),
        ["pins"] => pins::run(false),
        ["pins", "--check"] => pins::run(true),
        ["structure"] => structure::run(),
        ["bench", ref rest @ ..] => bench::run(rest),
        _ => bail!(
            "usage: cargo xtask docs|pins [--check], cargo xtask structure, or cargo xtask bench [ROW...] [--quick] [--driftsim PATH] [--earlier PATH]"
        ),
    }
}
