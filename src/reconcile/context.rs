//! All that one pass has. Only what orders the stages sees it, and hands each what it needs.

use super::books::Books;
use super::env::Env;
use super::executor::Writer;
use super::platform::{self, Infra};
use super::protect::Protector;
use super::report::Stage;
use super::resolve::Resolver;
use crate::api::StackSpec;
use crate::model::{Claims, Object};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub env: &'a Env,
    pub out: Writer<'a>,
    pub stack: &'a Object,
    pub spec: &'a StackSpec,
    pub books: &'a Books<'a>,
    pub claims: &'a Claims,
}

impl<'a> Context<'a> {
    pub fn resolver(self) -> Resolver<'a> {
        let Self { env, out, spec, books, .. } = self;
        Resolver { out, aws: &env.aws, spec, ledger: books.ledger(), releases: &env.releases }
    }

    pub fn protector(self) -> Protector<'a> {
        let Self { env, out, books, claims, .. } = self;
        Protector { out: out.stage(Stage::NodePools), books, memory: &env.holds, claims }
    }

    pub fn infra(self) -> Infra<'a> {
        Infra { out: self.out, aws: &self.env.aws, books: self.books }
    }

    pub fn platform(self) -> platform::Stages<'a> {
        platform::Stages { infra: self.infra(), claims: self.claims, settled_crds: &self.env.settled_crds }
    }
}
