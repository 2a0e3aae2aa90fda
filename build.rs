//! Cargo follows each embedded file by itself, but not a folder that gains one.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
