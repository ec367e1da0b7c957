//! Cargo applies `[build-dependencies]` only to a crate that has a build script.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
