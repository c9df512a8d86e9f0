fn main() -> std::process::ExitCode {
    driftsim::Suite::new("../../scenarios").quick().allow_exec().run()
}
