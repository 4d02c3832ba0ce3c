//! Says whether this process may still write.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::sync::lock;

/// A deadline that the leader pushes forward each time its lease is renewed.
///
/// It is read just before each write, so a process that was frozen past its lease writes nothing
/// when it wakes. The default has no deadline, for commands that run without a lease.
#[derive(Clone, Debug, Default)]
pub struct WriteDeadline(Arc<Mutex<Option<Instant>>>);

impl WriteDeadline {
    pub fn open_until(&self, deadline: Instant) {
        *lock(&self.0) = Some(deadline);
    }

    pub fn open(&self) {
        *lock(&self.0) = None;
    }

    pub fn is_open(&self) -> bool {
        let deadline = *lock(&self.0);
        deadline.is_none_or(|deadline| Instant::now() < deadline)
    }
}
