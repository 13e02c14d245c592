//! Generates the C header into `OUT_DIR`. A test compares it with `include/everbloom.h`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "ffi")]
    generate_header();
}

#[cfg(feature = "ffi")]
fn generate_header() {
    println!("cargo::rerun-if-changed=cbindgen.toml");
    println!("cargo::rerun-if-changed=src/ffi");

    let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    config.after_includes = config
        .after_includes
        .map(|text| text.replace("@VERSION@", env!("CARGO_PKG_VERSION")));
    let out_dir = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    cbindgen::Builder::new()
        .with_config(config)
        .with_src("src/ffi/mod.rs")
        .generate()
        .expect("src/ffi can be expressed in C")
        .write_to_file(std::path::Path::new(&out_dir).join("everbloom.h"));
}
