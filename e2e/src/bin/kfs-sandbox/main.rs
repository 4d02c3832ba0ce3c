//! The sandbox for people: `make sandbox-up`, `make sandbox-down`, `make demo` and `make bench`.

mod background;
mod bench;
mod demo;
mod place;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use kfs_e2e::Options;

use crate::place::Place;

/// An EKS cluster in miniature, on loopback.
#[derive(Parser)]
enum Command {
    /// Start a cluster with no nodes and no operator, and leave it running
    Up(Place),
    /// Stop the sandbox in a folder; its logs stay
    Down { dir: PathBuf },
    /// Show kfs at work in a sandbox of its own
    Demo {
        /// Leave the sandbox and the operator running in this folder
        #[arg(long, value_name = "DIR")]
        keep: Option<PathBuf>,
    },
    /// Measure kfs against its targets. KFS_BIN should name a release build
    Bench(bench::Args),
    /// The process that `up` leaves behind
    #[command(hide = true)]
    Serve {
        #[command(flatten)]
        place: Place,
        #[arg(long)]
        demo: bool,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    // The client logs each refused connection while the API server starts.
    let filter =
        tracing_subscriber::EnvFilter::try_from_default_env().unwrap_or_else(|_| "error,kube_client=off".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Up(place) => background::up(&place, false),
        Command::Down { dir } => background::down(&dir),
        Command::Demo { keep: Some(dir) } => background::up(&Place { dir, cluster: demo::CLUSTER.into() }, true),
        Command::Demo { keep: None } => {
            background::until_stopped(async { demo::run(Options::default()).await.map(drop) }).await?;
            println!("\nThe sandbox is gone. `make demo KEEP=1` leaves it running.");
            Ok(())
        }
        Command::Bench(args) => background::until_stopped(bench::run(args)).await,
        Command::Serve { place, demo } => background::serve(&place, demo).await,
    }
}
