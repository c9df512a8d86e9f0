//! Generators for the files that are made from the code. With `--check` each fails if its files are stale.

mod docs;
mod pins;
mod reference;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["docs"] => docs::run(false),
        ["docs", "--check"] => docs::run(true),
        ["pins"] => pins::run(false),
        ["pins", "--check"] => pins::run(true),
        _ => bail!("usage: cargo xtask docs|pins [--check]"),
    }
}
