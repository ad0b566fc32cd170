fn main() -> std::process::ExitCode {
    apihog::main()
}
