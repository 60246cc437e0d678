fn main() -> std::process::ExitCode {
    kubectl_unwind::main("kubectl unwind")
}
