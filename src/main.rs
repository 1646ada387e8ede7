fn main() -> std::process::ExitCode {
    paseo_dsh::cli::main()
}
