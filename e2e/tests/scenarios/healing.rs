//! What goes wrong around a stack, or in an edit of it, does no lasting harm.

mod edits;
mod pools;
mod surroundings;
