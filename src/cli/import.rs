//! `kfs import`

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use super::files;
use super::output::{self, BAD, paint, plain};
use crate::api::StackSpec;
use crate::desired::validation;
use crate::import::{at_source, convert};
use crate::model::kinds::STACK;
use crate::model::{Problem, Reason, Result};
use crate::reconcile::Env;
use crate::write_deadline::WriteDeadline;

/// Write the stack for a running Karpenter, or for a file of NodePools and EC2NodeClasses
///
/// It changes nothing. The stack goes to standard output, and what to do with it to standard
/// error. Applied, it takes the install over with no node replaced.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kfs import > stack.yaml
  kfs import --cluster demo -f pools.yaml > stack.yaml")]
pub struct Args {
    /// Convert the pools and classes in this file, with no cluster. - is standard input. Can be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", requires = "cluster")]
    files: Vec<PathBuf>,
    /// The EKS cluster [default: the running Karpenter's CLUSTER_NAME]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The stack's name
    #[arg(long, default_value = "default")]
    name: String,
    /// How to print the stack
    #[arg(short, long, default_value = "yaml", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

/// Keeps the fields in the order in which people read them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Written<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Value,
    spec: &'a StackSpec,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let documents = files::read(&args.files)?;
    let mut import = match args.cluster.as_deref() {
        Some(cluster) if !args.files.is_empty() => convert(cluster, &documents)?,
        cluster => Box::pin(crate::import::run(&Env::connect(WriteDeadline::default()).await?, cluster)).await?,
    };
    import.note_approvals();
    let metadata = json!({"name": args.name});
    let stack = Written { api_version: STACK.api_version, kind: STACK.name, metadata, spec: &import.spec };
    let problems =
        validation::admit(&json!(stack), None).map_or_else(|problems| problems, |spec| validation::check(&spec));
    for problem in &problems {
        output::tell(&format!("{} {}", paint(BAD, "error:"), plain(at_source(problem.clone(), &documents))));
    }
    if !problems.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let notes: Vec<String> = import.notes.iter().flat_map(|note| note.split('\n')).map(plain).collect();
    output::print(&match args.output {
        Format::Json => output::json(&stack)?,
        Format::Yaml => notes.iter().map(|line| format!("# {line}\n")).collect::<String>() + &faithful_yaml(&stack)?,
    })?;
    notes.iter().for_each(|line| output::tell(line));
    Ok(ExitCode::SUCCESS)
}

/// YAML that kubectl reads back to the same values. One changed byte of user data would drift every node.
fn faithful_yaml(stack: &Written) -> Result<String> {
    let is_faithful = |yaml: &String| {
        files::parse("", yaml.as_bytes()).is_ok_and(|read| read.iter().map(|one| &one.object).eq([&json!(stack)]))
    };
    let quoted = || {
        let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(stack, options).ok()
    };
    let yaml = Some(output::yaml(stack)?).filter(is_faithful).or_else(|| quoted().filter(is_faithful));
    yaml.ok_or_else(|| Problem::stalled(Reason::CannotWrite, "YAML cannot hold these values unchanged", "use -o json"))
}
