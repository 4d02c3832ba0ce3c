//! What the last release stored, rendered and promised still holds. `e2e/fixtures/README.md` says how it was captured.

mod capture;
mod examples;
mod fixture;
mod interface;
mod reports;
mod restore;
mod rollback;
mod upgrade;
