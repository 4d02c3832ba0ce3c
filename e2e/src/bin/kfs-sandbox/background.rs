//! A sandbox that outlives the command that started it.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kfs_e2e::environment::{self, quote};
use kfs_e2e::{Folder, Sandbox};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

use crate::demo;
use crate::place::Place;

/// The last line that the server prints.
const READY: &str = "The sandbox is running.";

/// Starts the server, and passes on what it prints until it is ready.
pub fn up(place: &Place, demo: bool) -> Result<()> {
    let dir = &place.dir;
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    ensure!(
        pid_file(dir).exists() || fs::read_dir(dir)?.next().is_none(),
        "{} is not empty and is not a sandbox: choose another DIR",
        dir.display()
    );
    let shown = quote(&dir.to_string_lossy());
    ensure!(!is_running(dir)?, "a sandbox is running in {shown}: stop it with `make sandbox-down DIR={shown}`");

    File::options().create(true).append(true).open(pid_file(dir))?;
    let log = dir.join("sandbox.log");
    let mut server = Command::new(std::env::current_exe()?)
        .arg("serve")
        .arg(format!("--cluster={}", place.cluster))
        .args(demo.then_some("--demo"))
        .arg(std::path::absolute(dir)?)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&log)?)
        .process_group(0)
        .spawn()?;
    for line in BufReader::new(server.stdout.take().context("the server has no output")?).lines() {
        let line = line?;
        println!("{line}");
        if line == READY {
            println!("  Use it:   . {}", quote(&Folder::at(dir)?.env().to_string_lossy()));
            println!("  Stop it:  make sandbox-down DIR={shown}");
            return Ok(());
        }
    }
    server.wait()?;
    bail!("the sandbox did not start:\n{}", fs::read_to_string(log)?.trim_end());
}

pub async fn serve(place: &Place, demo: bool) -> Result<()> {
    // Held until this process ends, so the pid in a locked file is never a reused one.
    let lock = File::open(pid_file(&place.dir))?;
    lock.try_lock().context("another sandbox is running in this folder")?;
    fs::write(pid_file(&place.dir), std::process::id().to_string())?;
    until_stopped(async {
        let sandbox =
            if demo { demo::run(place.options()).await? } else { Sandbox::start(place.options()).await?.into() };
        fs::write(sandbox.folder.env(), environment::script(&sandbox.env(), &sandbox.folder.bin()))?;
        println!("{READY}");
        std::future::pending().await
    })
    .await
}

/// Drops `work`, and with it the sandbox, on SIGINT or SIGTERM.
pub async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("stopped"),
    }
}

pub fn down(dir: &Path) -> Result<()> {
    if !is_running(dir)? {
        println!("No sandbox is running in {}.", dir.display());
        return Ok(());
    }
    let pid = fs::read_to_string(pid_file(dir))?.parse().context("the sandbox is only just starting: try again")?;
    kill(Pid::from_raw(pid), Signal::SIGTERM)?;
    let deadline = Instant::now() + Duration::from_secs(60);
    while is_running(dir)? {
        ensure!(Instant::now() < deadline, "the sandbox's process {pid} does not stop");
        std::thread::sleep(Duration::from_millis(50));
    }
    println!("The sandbox has stopped. Its logs are still in {}.", dir.display());
    Ok(())
}

fn is_running(dir: &Path) -> Result<bool> {
    if !pid_file(dir).exists() {
        return Ok(false);
    }
    match File::open(pid_file(dir))?.try_lock() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Also marks the folder as a sandbox's.
fn pid_file(dir: &Path) -> PathBuf {
    dir.join("sandbox.pid")
}
