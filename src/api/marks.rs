//! The labels, annotations and tags that kfs leaves on things. Later releases must find them all.

/// Label and AWS tag of everything a stack owns. Its presence is what counts; the value follows a rename.
pub const STACK: &str = "karpenterfargate.dev/stack";
/// AWS tag of what `kfs bootstrap` made, which no stack owns.
pub const BOOTSTRAP: &str = "karpenterfargate.dev/bootstrap";
pub const FINALIZER: &str = "karpenterfargate.dev/finalizer";
/// Annotation that, set to `"true"`, lets an object be deleted along with its nodes.
pub const ALLOW_DELETE: &str = "karpenterfargate.dev/allow-delete";
pub const FIELD_MANAGER: &str = "kfs";

/// Annotation with the digest of the manifest that was last applied.
pub const APPLIED: &str = "karpenterfargate.dev/applied";
/// Annotation on a pool with its rollout counter and the rollout that runs.
pub const ROLLOUT: &str = "karpenterfargate.dev/rollout";
/// Template annotation that makes every node of a retiring pool drift.
pub const RETIRING: &str = "karpenterfargate.dev/retiring";
/// Annotation on Karpenter's CRDs with the version they came from.
pub const KARPENTER_VERSION: &str = "karpenterfargate.dev/karpenter-version";
/// Pod annotation that restarts Karpenter when its role changes.
pub const ROLE: &str = "karpenterfargate.dev/role";
/// Pod annotation that replaces a lone Karpenter pod, starting its successor first.
pub const REPLACES: &str = "karpenterfargate.dev/replaces";
/// AWS tag that tells which of the other tags came from `spec.tags`.
pub const TAG_KEYS: &str = "karpenterfargate.dev/tag-keys";

/// Flux's request for a pass now, echoed in `status.lastHandledReconcileAt`.
pub const RECONCILE_REQUEST: &str = "reconcile.fluxcd.io/requestedAt";
