//! The `KarpenterFargateStack` resource.

mod crd;
pub mod marks;
mod nodes;
mod spec;
mod status;

pub use crd::crd;
pub use nodes::*;
pub use spec::*;
pub use status::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
