//! `kfs import`

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use super::files::{self, Document};
use super::output::{self, BAD, paint, plain};
use crate::api::{RolloutMode, StackSpec};
use crate::desired::import::Import;
use crate::desired::kinds::{NODE_CLASS, NODE_POOL, STACK};
use crate::desired::{classes, pools, validation};
use crate::fence::Fence;
use crate::plan::fields::text;
use crate::plan::{Problem, Result, listing};
use crate::stages::{self, Env};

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
        cluster => Box::pin(stages::import::run(&Env::connect(Fence::default()).await?, cluster)).await?,
    };
    if import.spec.pools().iter().any(|pool| pool.rollout == RolloutMode::Manual) {
        let note = "From now on drifted nodes, as after a new AMI, wait for an approval. For a pool to replace them \
                    by itself as before, give it `rollout: Automatic`.";
        import.notes.insert(0, note.into());
    }
    let metadata = json!({"name": args.name});
    let stack = Written { api_version: STACK.api_version, kind: STACK.name, metadata, spec: &import.spec };
    let problems =
        validation::admit(&json!(stack), None).map_or_else(|problems| problems, |spec| validation::check(&spec));
    for problem in &problems {
        super::tell(&format!("{} {}", paint(BAD, "error:"), plain(at_source(problem.clone(), &documents))));
    }
    if !problems.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let notes: Vec<String> = import.notes.iter().flat_map(|note| note.split('\n')).map(plain).collect();
    super::print(&match args.output {
        Format::Json => output::json(&stack)?,
        Format::Yaml => notes.iter().map(|line| format!("# {line}\n")).collect::<String>() + &faithful_yaml(&stack)?,
    })?;
    notes.iter().for_each(|line| super::tell(line));
    Ok(ExitCode::SUCCESS)
}

fn convert(cluster: &str, documents: &[Document]) -> Result<Import> {
    let (mut import, mut ignored) = (Import::new(cluster), std::collections::BTreeSet::new());
    for document in documents {
        let Some(kind) = [NODE_POOL, NODE_CLASS].into_iter().find(|kind| kind.name == document.kind()) else {
            let group = text(&document.object["apiVersion"]).split('/').next();
            let is_karpenters = [NODE_POOL, NODE_CLASS].iter().any(|kind| Some(kind.group()) == group);
            if is_karpenters && !["NodeClaim", "NodeOverlay"].contains(&document.kind()) {
                let cause = format!("Karpenter 1.x has no kind {}", document.kind());
                return Err(Problem::invalid(document.locate("kind"), cause, "write NodePool or EC2NodeClass"));
            }
            ignored.insert(document.kind());
            continue;
        };
        let refuse =
            |field: &str, cause: String, fix: String| Err(Problem::invalid(document.locate(field), cause, fix));
        let object = &document.object;
        if object["apiVersion"] != kind.api_version {
            let fix = format!("write {}; this command then names each field that has moved", kind.api_version);
            return refuse("apiVersion", format!("Karpenter does not serve {}", object["apiVersion"]), fix);
        }
        let stray = object.as_object().into_iter().flat_map(|fields| fields.keys());
        let mut stray =
            stray.filter(|key| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str()));
        if let Some(key) = stray.next() {
            return refuse(
                key,
                format!("a {} has no field {key}", kind.name),
                "check its spelling and indentation".into(),
            );
        }
        if document.name().is_empty() || !object["spec"].is_object() {
            return refuse("", format!("this {} lacks its name or its spec", kind.name), "give it both".into());
        }
        if kind == NODE_POOL { import.add_pool(object) } else { import.add_class(object) }
    }
    if import.spec.pools().is_empty() && import.spec.classes().is_empty() {
        let cause =
            format!("the input has no NodePool or EC2NodeClass of Karpenter's (other kinds: {})", listing(ignored));
        return Err(Problem::stalled("BadFile", cause, "pass the files that define them"));
    }
    if !ignored.is_empty() {
        import.notes.push(format!("A stack has no place for these kinds, which are left out: {}.", listing(ignored)));
    }
    import.notes.push(
        "This stack installs its own Karpenter, and moves CoreDNS to Fargate, where nodes must be able to reach it. \
         If the cluster runs Karpenter already, use `kfs import` without -f."
            .into(),
    );
    Ok(import)
}

/// Points a problem of the stack at the manifest that the field came from.
fn at_source(mut problem: Problem, documents: &[Document]) -> Problem {
    let Some(field) = problem.field.clone() else { return problem };
    let sources = documents.iter().filter(|document| [NODE_POOL.name, NODE_CLASS.name].contains(&document.kind()));
    for document in sources {
        let path = if document.kind() == NODE_POOL.name { pools::path } else { classes::path }(document.name());
        if let Some(rest) = field.strip_prefix(&path).map(|rest| rest.trim_start_matches('.')) {
            let rest = match rest {
                "nodeClass" => "spec.template.spec.nodeClassRef.name",
                "name" => "metadata.name",
                rest => rest,
            };
            problem.field = Some(format!("{}: {} {}: {rest}", document.locate(rest), document.kind(), document.name()));
        }
    }
    if problem.reason == "NodeClassNotFound" {
        problem.cause = problem.cause.replace("spec.nodeClasses", "the input");
        problem = problem.fixed_by("pass the EC2NodeClass too, with another -f");
    }
    problem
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
    let yaml = Some(super::yaml(stack)?).filter(is_faithful).or_else(|| quoted().filter(is_faithful));
    yaml.ok_or_else(|| Problem::stalled("CannotWrite", "YAML cannot hold these values unchanged", "use -o json"))
}
