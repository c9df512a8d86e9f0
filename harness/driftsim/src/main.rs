fn main() -> std::process::ExitCode {
    driftsim::main()
}
