//! Cuts lists into pages: always for EKS, and for moto's services when a fault asks for short ones.

use serde_json::Value;

use super::reply::Reply;
use super::request::{Request, speaks_xml};
use super::xml::Element;

const TOKEN_PREFIX: &str = "page-";
const DEFAULT_SIZE: usize = 100;

/// The names that a service gives to its paging parameters.
#[derive(Clone, Copy)]
struct Names {
    token: &'static str,
    size: &'static str,
}

fn names(request: &Request) -> Option<Names> {
    let action = request.action.as_str();
    let is_list = action.starts_with("List");
    let (token, size) = match request.service.as_str() {
        "eks" if is_list && action != "ListTagsForResource" => ("nextToken", "maxResults"),
        "events" if is_list && action != "ListTagsForResource" => ("NextToken", "Limit"),
        "iam" if is_list && action != "ListOpenIDConnectProviders" => ("Marker", "MaxItems"),
        "ec2"
            if matches!(
                action,
                "DescribeSubnets"
                    | "DescribeRouteTables"
                    | "DescribeSecurityGroups"
                    | "DescribeSecurityGroupRules"
                    | "DescribeNatGateways"
                    | "DescribeVpcEndpoints"
            ) =>
        {
            ("NextToken", "MaxResults")
        }
        _ => return None,
    };
    Some(Names { token, size })
}

pub fn is_paged(request: &Request) -> bool {
    names(request).is_some()
}

pub struct Page {
    names: Names,
    start: usize,
    size: usize,
}

impl Page {
    /// Turns a request for a page into one for the whole list, if the front is to do the paging.
    pub fn take_from(request: &mut Request, short: bool) -> Option<Self> {
        let names = names(request)?;
        let token = request.text(names.token);
        let start = token.strip_prefix(TOKEN_PREFIX).and_then(|start| start.parse().ok());
        let first_page = token.is_empty() && (short || request.service == "eks");
        let start = start.or(first_page.then_some(0))?;
        request.remove(names.token);
        let asked = request.remove(names.size);
        let asked = asked.and_then(|size| size.to_string().trim_matches('"').parse().ok());
        if request.service == "iam" {
            request.set(names.size, "1000");
        }
        let size = if short { 1 } else { asked.unwrap_or(DEFAULT_SIZE).max(1) };
        Some(Self { names, start, size })
    }

    pub fn cut(&self, request: &Request, mut reply: Reply) -> Reply {
        if reply.is_success() {
            reply.body = if speaks_xml(&request.service) {
                self.cut_xml(request, reply.to_xml()).to_string()
            } else {
                self.cut_json(reply.to_json()).to_string()
            };
        }
        reply
    }

    /// Leaves this page's items, and returns the next page's token.
    fn keep<T>(&self, items: &mut Vec<T>) -> Option<String> {
        let end = self.start.saturating_add(self.size);
        let next = (items.len() > end).then(|| format!("{TOKEN_PREFIX}{end}"));
        items.truncate(end);
        items.drain(..self.start.min(items.len()));
        next
    }

    fn cut_json(&self, mut answer: Value) -> Value {
        let mut fields = answer.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        let list = fields.find_map(Value::as_array_mut);
        if let Some(next) = list.and_then(|list| self.keep(list)) {
            answer[self.names.token] = next.into();
        }
        answer
    }

    fn cut_xml(&self, request: &Request, mut answer: Element) -> Element {
        let is_iam = request.service == "iam";
        let holder = format!("{}{}", request.action, if is_iam { "Result" } else { "Response" });
        if let Some(Element { children: fields, .. }) = answer.find_mut(&holder) {
            let list = fields.iter_mut().find(|field| !field.children.is_empty());
            if let Some(next) = list.and_then(|list| self.keep(&mut list.children)) {
                fields.retain(|field| !["IsTruncated", "Marker", "nextToken"].contains(&&*field.name));
                if is_iam {
                    fields.push(Element::leaf("IsTruncated", "true"));
                }
                fields.push(Element::leaf(if is_iam { "Marker" } else { "nextToken" }, &next));
            }
        }
        answer
    }
}
