//! The command's source, compiled as a crate of its own. Here `crate::` is only what `qcc` exports, so the
//! compiler refuses any private item, field or method. `cargo test` builds it.

use qcc::*;

#[allow(dead_code, unused_imports, reason = "it is compiled, not run")]
#[path = "../../src/cli/mod.rs"]
mod cli;
