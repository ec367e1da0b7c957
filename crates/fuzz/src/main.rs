//! libFuzzer's entry point. `scripts/fuzz` builds it, and names the target in `LSM_FUZZ_TARGET`.

#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic is how a find is reported")]

mod frames;
mod notebooks;
mod paths;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("LSM_FUZZ_TARGET").as_deref() {
    Ok("notebooks") => |bytes| notebooks::check(&String::from_utf8_lossy(bytes)),
    Ok("paths") => |bytes| paths::check(&String::from_utf8_lossy(bytes)),
    Ok("frames") => frames::check,
    _ => panic!("LSM_FUZZ_TARGET must be notebooks, paths or frames"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
