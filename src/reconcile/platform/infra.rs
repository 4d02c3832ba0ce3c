//! What a stage that makes things in AWS works with.

use crate::aws::Aws;
use crate::reconcile::books::Books;
use crate::reconcile::executor::Writer;
use crate::reconcile::report::Stage;

#[derive(Clone, Copy)]
pub struct Infra<'a> {
    pub out: Writer<'a>,
    pub aws: &'a Aws,
    pub books: &'a Books<'a>,
}

impl Infra<'_> {
    pub fn stage(self, stage: Stage) -> Self {
        Self { out: self.out.stage(stage), ..self }
    }
}
