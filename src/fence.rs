//! Says whether this process may still write.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// A deadline that the leader pushes forward each time its lease is renewed.
///
/// It is read just before each write, so a process that was frozen past its lease writes nothing
/// when it wakes. The default has no deadline, for commands that run without a lease.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(deadline);
    }

    pub fn open(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn is_open(&self) -> bool {
        let deadline = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        deadline.is_none_or(|deadline| Instant::now() < deadline)
    }
}
