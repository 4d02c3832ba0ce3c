//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A test that panics must not take the front down with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
