//! Generates the C header into `OUT_DIR`. A test compares it with `include/everbloom.h`.

#[cfg(feature = "ffi")]
#[path = "src/error_kind.rs"]
mod error_kind;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "ffi")]
    header::generate();
}

#[cfg(feature = "ffi")]
mod header {
    use crate::error_kind::KINDS;

    pub fn generate() {
        println!("cargo::rerun-if-changed=cbindgen.toml");
        println!("cargo::rerun-if-changed=src/ffi");

        let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
        let mut header = Vec::new();
        cbindgen::Builder::new()
            .with_config(config)
            .with_src("src/ffi/mod.rs")
            .generate()
            .expect("src/ffi can be expressed in C")
            .write(&mut header);
        let header = String::from_utf8(header).expect("the sources are UTF-8");
        let success = "#define EVERBLOOM_OK 0\n";
        let header = header
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@INITIALISERS@\n", &initialisers(&header))
            .replace(success, &(success.to_owned() + &statuses()));

        let out_dir = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
        std::fs::write(std::path::Path::new(&out_dir).join("everbloom.h"), header)
            .expect("OUT_DIR is writable");
    }

    fn statuses() -> String {
        let mut text = String::new();
        for &(kind, _, doc) in KINDS {
            let name: String = (format!("{kind:?}").chars())
                .flat_map(|c| {
                    [
                        c.is_uppercase().then_some('_'),
                        Some(c.to_ascii_uppercase()),
                    ]
                })
                .flatten()
                .collect();
            let (doc, status) = (doc.join("\n *"), kind as i32);
            text += &format!("\n/**\n *{doc}\n */\n#define EVERBLOOM{name} {status}\n");
        }
        text
    }

    /// An `_INIT` macro for each struct of options. It names every field, or compilers would warn.
    fn initialisers(header: &str) -> String {
        let mut text = String::new();
        for definition in header.split("typedef struct {").skip(1) {
            let (fields, rest) = definition.split_once("\n} ").expect("a struct ends");
            let (name, _) = rest.split_once(';').expect("a struct has a name");
            if name.ends_with("_options") {
                let is_field = |line: &&str| line.ends_with(';') && !line.trim().starts_with('*');
                let zeros = ", 0".repeat(fields.lines().filter(is_field).count() - 1);
                let upper = name.to_uppercase();
                text += &format!("#define {upper}_INIT {{sizeof({name}){zeros}}}\n");
            }
        }
        text
    }
}
