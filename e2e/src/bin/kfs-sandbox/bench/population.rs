//! A large fleet, made cheaply: copies of one running NodeClaim, Node and pod, put straight into etcd.
//!
//! The API server serves them like any others. Going through it would take two writes for each, and
//! every controller and stand-in would then work on them all.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kfs_e2e::harness::{Scenario, name, text};
use serde_json::{Value, json};

use super::pools::{MANY_POOLS, pool_name};

pub const PODS_PER_NODE: usize = 4;
/// Stands for a copy's number, and is as long as that is written.
const NUMBER: &str = "############";
/// etcd's folders.
const CLAIMS: &str = "karpenter.sh/nodeclaims";
const NODES: &str = "minions";
const PODS: &str = "pods/default";

pub struct Population {
    client: reqwest::Client,
    etcd: String,
    original: Original,
    /// For each pool: a claim, its node and the node's pods.
    templates: Vec<Vec<Template>>,
    size: usize,
}

struct Original {
    claim: Value,
    node: Value,
    pod: Value,
}

struct Template {
    key: String,
    /// The object's JSON, cut at each [`NUMBER`].
    parts: Vec<String>,
}

pub fn claim_name(index: usize) -> String {
    format!("claim-{index:012}")
}

/// `None` for a Node that is no copy.
pub fn node_index(name: &str) -> Option<usize> {
    name.strip_prefix("node-")?.parse().ok()
}

impl Population {
    /// The original alone, ready to grow into many pools.
    pub async fn prepare(s: &Scenario) -> Result<Self> {
        run_original(s).await;
        Self::copying(s, MANY_POOLS).await
    }

    /// One pool of `size` copies that have drifted, and no original.
    pub async fn drifted(s: &Scenario, size: usize) -> Result<Self> {
        run_original(s).await;
        s.karpenter.publish_ami();
        s.wait_drifted("AMIDrift", 1).await;
        let mut population = Self { size: 0, ..Self::copying(s, 1).await? };
        population.grow_to(size).await?;
        population.check(s).await?;
        let Original { claim, node, pod } = &population.original;
        let keys = [(CLAIMS, claim), (NODES, node), (PODS, pod)]
            .map(|(folder, object)| format!("/registry/{folder}/{}", text(&object["metadata"]["name"])));
        population.commit(&keys.map(|key| deletion(&key))).await?;
        Ok(population)
    }

    /// Swaps these copies of the first pool for new ones that have not drifted.
    pub async fn replace(&mut self, old: &[usize]) -> Result<()> {
        let Original { claim, node, pod } = &mut self.original;
        claim["status"]["conditions"].as_array_mut().context("no conditions")?.retain(|it| it["type"] != "Drifted");
        for object in [claim, node, pod] {
            object["metadata"]["creationTimestamp"] = jiff::Timestamp::now().strftime("%FT%TZ").to_string().into();
        }
        let templates = templates(&pool_name(0), &self.original);
        for index in old {
            self.commit(&Vec::from_iter(templates.iter().map(|template| template.put(self.size)))).await?;
            self.commit(&Vec::from_iter(templates.iter().map(|template| template.delete(*index)))).await?;
            self.size += 1;
        }
        Ok(())
    }

    /// Stops all but the API server, etcd, AWS and the operator.
    async fn copying(s: &Scenario, pools: usize) -> Result<Self> {
        let claim = s.list("nodeclaim", "").await.pop().context("no NodeClaim")?;
        let mut node = s.get("node", text(&claim["status"]["nodeName"])).await;
        // A list leaves out its items' kind, without which the API server cannot decode a copy.
        let mut pod = s.get("pod", &name(s.list("pod", "app=app").await.first().context("no pod")?)).await;
        s.stop_controllers();

        // What most of a real one's bytes are.
        let image = |index| {
            let repository = format!("123456789012.dkr.ecr.us-east-1.amazonaws.com/service-{index}");
            json!({"names": [format!("{repository}@sha256:{index:064}"), format!("{repository}:v1")], "sizeBytes": 123_456_789})
        };
        node["status"]["images"] = (0..25).map(image).collect();
        let variable = |index| json!({"name": format!("SETTING_{index}"), "value": format!("{index:040}")});
        pod["spec"]["containers"][0]["env"] = (0..20).map(variable).collect();

        let original = Original { claim, node, pod };
        let templates: Vec<_> = (0..pools).map(|pool| templates(&pool_name(pool), &original)).collect();
        let bytes = |index: usize| templates[0][index].parts.concat().len();
        eprintln!("A NodeClaim has {} bytes, a Node {} and a pod {}", bytes(0), bytes(1), bytes(2));
        let client = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self { client, etcd: s.control_plane.etcd_url(), original, templates, size: 1 })
    }

    pub async fn grow_to(&mut self, size: usize) -> Result<()> {
        for index in self.size..size {
            let puts: Vec<_> =
                self.templates[index % self.templates.len()].iter().map(|template| template.put(index)).collect();
            self.commit(&puts).await?;
        }
        self.size = size;
        Ok(())
    }

    /// Reads the last copy back through the API server.
    pub async fn check(&self, s: &Scenario) -> Result<()> {
        let last = self.size - 1;
        let node = s.get("nodeclaim", &claim_name(last)).await["status"]["nodeName"].take();
        let pod = s.get("pod", &format!("default/app-0-{last:012}")).await;
        ensure!(pod["spec"]["nodeName"] == node, "a pod is not on its claim's node {node}: {pod}");
        ensure!(s.find("node", text(&node)).await.is_some(), "there is no node {node}");
        Ok(())
    }

    pub async fn shrink_to(&mut self, size: usize) -> Result<()> {
        for index in size..self.size {
            let delete = |template: &Template| template.delete(index);
            self.commit(&Vec::from_iter(self.templates[0].iter().map(delete))).await?;
        }
        self.size = size;
        Ok(())
    }

    /// One node at a time: a watch that resumes within a revision would miss the rest of that revision's claims.
    async fn commit(&self, operations: &[String]) -> Result<()> {
        let request = self.client.post(format!("{}/v3/kv/txn", self.etcd));
        request.body(format!(r#"{{"success":[{}]}}"#, operations.join(","))).send().await?.error_for_status()?;
        Ok(())
    }
}

async fn run_original(s: &Scenario) {
    s.run_app_on("app", 1, json!({"karpenter.sh/nodepool": pool_name(0)})).await;
}

fn deletion(key: &str) -> String {
    json!({"requestDeleteRange": {"key": BASE64_STANDARD.encode(key)}}).to_string()
}

fn templates(pool: &str, Original { claim, node, pod }: &Original) -> Vec<Template> {
    let (claim_name, node_name) = (format!("claim-{NUMBER}"), format!("node-{NUMBER}"));
    let pooled = json!({"labels": {"karpenter.sh/nodepool": pool}});
    let mut copies = vec![
        (CLAIMS, claim_name, claim, json!({"metadata": pooled, "status": {"nodeName": node_name}})),
        (NODES, node_name.clone(), node, json!({"metadata": pooled})),
    ];
    // The first pool's pods select it, as the original does. The others' could run anywhere.
    let selector = json!({"karpenter.sh/nodepool": (pool == pool_name(0)).then_some(pool)});
    let placed = json!({"spec": {"nodeName": node_name, "nodeSelector": selector}});
    for index in 0..PODS_PER_NODE {
        copies.push((PODS, format!("app-{index}-{NUMBER}"), pod, placed.clone()));
    }
    let template = |(index, (folder, name, original, changes)): (usize, (&str, String, &Value, Value))| {
        let mut object = original.clone();
        let uid = format!("{index:08}-0000-4000-8000-{NUMBER}");
        json_patch::merge(&mut object, &changes);
        json_patch::merge(&mut object, &json!({"metadata": {"name": name, "uid": uid, "resourceVersion": null}}));
        Template {
            key: format!("/registry/{folder}/{name}"),
            parts: object.to_string().split(NUMBER).map(String::from).collect(),
        }
    };
    copies.into_iter().enumerate().map(template).collect()
}

impl Template {
    fn delete(&self, index: usize) -> String {
        deletion(&self.key.replace(NUMBER, &format!("{index:012}")))
    }

    fn put(&self, index: usize) -> String {
        let number = format!("{index:012}");
        let [key, value] =
            [self.key.replace(NUMBER, &number), self.parts.join(&number)].map(|text| BASE64_STANDARD.encode(text));
        format!(r#"{{"requestPut":{{"key":"{key}","value":"{value}"}}}}"#)
    }
}
