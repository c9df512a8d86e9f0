//! The first cell of a sample of the bundled scenarios. The nightly runs every cell of every scenario.

#[path = "cli/sample.rs"]
mod sample;

fn main() -> std::process::ExitCode {
    driftsim::Suite::new("../../scenarios").quick().sample(sample::FOLDERS).allow_exec().run()
}
