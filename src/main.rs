use std::process::ExitCode;

// One thread: the work is waiting for answers, and the pod has a quarter of a CPU.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    kfs::cli::main().await
}
