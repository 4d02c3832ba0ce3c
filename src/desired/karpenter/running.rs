//! What a live Deployment says of the Karpenter that it runs.

use serde_json::Value;

use super::VERSION_LABEL;
use crate::api::StringMap;
use crate::desired::versions::Version;
use crate::model::Object;
use crate::model::deployment::Container;
use crate::model::fields::items;

/// The controller's container, or null.
pub fn controller(deployment: &Object) -> &Value {
    let containers = deployment.pointer("/spec/template/spec/containers").map(items).unwrap_or_default();
    containers.iter().find(|container| container["name"] == "controller").or(containers.first()).unwrap_or(&Value::Null)
}

/// The same, typed.
pub fn container(deployment: &Object) -> Container<'_> {
    Container::of(controller(deployment))
}

/// One of the controller's environment variables as it is written, with no flag or expansion applied.
pub fn setting<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    container(deployment).variable(name)?.value
}

pub fn version_of(deployment: &Object) -> Option<Version> {
    Version::of_image(container(deployment).image).or_else(|| deployment.label(VERSION_LABEL)?.parse().ok())
}

/// A Karpenter Deployment, and the container in it that is the controller.
#[derive(Clone, Copy)]
pub struct Controller<'a> {
    pub deployment: &'a Value,
    pub container: &'a Value,
}

impl<'a> Controller<'a> {
    pub fn of(deployment: &'a Object) -> Self {
        Self { deployment, container: controller(deployment) }
    }

    /// The settings as the process sees them, by variable name. A flag wins over its variable.
    pub fn settings(self) -> StringMap {
        let (container, mut settings) = (Container::of(self.container), StringMap::new());
        for variable in &container.env {
            if variable.is_indirect() {
                settings.remove(variable.name);
            } else {
                settings.insert(variable.name.into(), expand(variable.value.unwrap_or_default(), &settings));
            }
        }
        let arguments: Vec<String> = container.args.iter().map(|argument| expand(argument, &settings)).collect();
        let mut arguments = arguments.iter().peekable();
        while let Some(argument) = arguments.next() {
            let flag = argument.trim_start_matches('-');
            let (name, value) = flag.split_once('=').unwrap_or_else(|| {
                (flag, arguments.next_if(|next| !next.starts_with('-')).map_or("true", String::as_str))
            });
            settings.insert(name.to_uppercase().replace('-', "_"), value.into());
        }
        settings
    }
}

/// As the kubelet does: `$$` is `$`, and `$(NAME)` is an earlier variable if there is one.
fn expand(value: &str, earlier: &StringMap) -> String {
    let (mut done, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once('$') {
        done += before;
        rest = match after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            Some((name, after)) => {
                done += &earlier.get(name).cloned().unwrap_or_else(|| format!("$({name})"));
                after
            }
            None => {
                done.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    done + rest
}
