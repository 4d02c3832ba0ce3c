//! Long-running child processes that log to a file and never outlive the sandbox.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Generous, since many sandboxes may be starting on a few cores.
const PATIENCE: Duration = Duration::from_secs(300);

/// A child that can be started again with the same command. Dropping it kills it.
pub struct Process {
    name: String,
    log: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// Absent only while the spawning thread has it.
    command: Option<Command>,
    child: Option<Child>,
}

impl Process {
    /// Starts `command`, appending its output to `NAME.log` in `logs`.
    pub fn spawn(name: &str, mut command: Command, logs: &Path) -> Result<Self> {
        let log = logs.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        die_with_parent(&mut command);
        let state = Mutex::new(State { command: Some(command), child: None });
        let process = Self { name: name.to_owned(), log, state };
        process.restart()?;
        Ok(process)
    }

    /// Kills the child if it still runs, and starts another.
    pub fn restart(&self) -> Result<()> {
        self.kill();
        let mut state = self.state();
        let (reply, answer) = mpsc::channel();
        let command = state.command.take().context("the command was lost")?;
        SPAWNER.send((command, reply)).ok().context("the spawning thread is gone")?;
        let (command, child) = answer.recv()?;
        state.command = Some(command);
        state.child = Some(child.with_context(|| format!("cannot start {}", self.name))?);
        Ok(())
    }

    pub fn kill(&self) {
        if let Some(child) = &mut self.state().child {
            // Both fail only when the child has already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let pid = self.pid().with_context(|| format!("{} is not running", self.name))?;
        Ok(kill(Pid::from_raw(pid.try_into()?), signal)?)
    }

    /// `None` once it has exited.
    pub fn pid(&self) -> Option<u32> {
        let mut state = self.state();
        let child = state.child.as_mut()?;
        matches!(child.try_wait(), Ok(None)).then(|| child.id())
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.state().child.as_mut()?.try_wait().ok()?
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Polls `ready`, and gives up at once if the process exits.
    pub async fn wait_until<F: Future<Output = bool>>(&self, ready: impl Fn() -> F) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !ready().await {
            if let Some(status) = self.exit_status() {
                bail!("{} stopped ({status}):\n{}", self.name, tail(&self.log(), 15));
            }
            if Instant::now() > deadline {
                bail!("{} did not become ready:\n{}", self.name, tail(&self.log(), 15));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The last `count` lines of `text`.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

type SpawnRequest = (Command, mpsc::Sender<(Command, io::Result<Child>)>);

/// Linux sends the parent-death signal when the spawning *thread* ends, so one thread that never ends spawns all.
static SPAWNER: LazyLock<mpsc::Sender<SpawnRequest>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel::<SpawnRequest>();
    std::thread::spawn(move || {
        for (mut command, reply) in requests {
            let child = command.spawn();
            let _ = reply.send((command, child));
        }
    });
    sender
});

#[cfg(target_os = "linux")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
}

#[cfg(not(target_os = "linux"))]
fn die_with_parent(_: &mut Command) {}
