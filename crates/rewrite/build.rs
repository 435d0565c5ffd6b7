//! Lists the profiles in `targets`, so that a new file there is a new built-in target.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=targets");
    let mut entries = Vec::new();
    for file in fs::read_dir("targets")? {
        if let Some(name) = file?.file_name().to_string_lossy().strip_suffix(".toml") {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/targets/{name}.toml")"#);
            entries.push(format!("({name:?}, include_str!({path}))"));
        }
    }
    entries.sort();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::write(folder.join("built_in.rs"), format!("&[{}]", entries.join(",\n")))
}
