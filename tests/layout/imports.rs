//! Which of a crate's files each file imports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names in a path, as in `["store", "chain"]`.
type Names = Vec<String>;

/// For each file, the files that it imports. All are relative to the crate's folder.
pub type Imports = BTreeMap<String, BTreeSet<String>>;

struct Module {
    file: String,
    /// Every path with a `::` in it, outside `mod tests`.
    paths: Vec<Names>,
    /// Those of the paths that `use` declarations bring in, which others may import in turn.
    uses: Vec<Names>,
}

/// Each file of a crate and its text. A `bin` folder holds other crates.
pub fn read_crate(folder: &Path) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if path.is_dir() && name != "bin" {
            let inner = read_crate(&path).into_iter();
            files.extend(inner.map(|(file, text)| (format!("{name}/{file}"), text)));
        } else if name.ends_with(".rs") && name != "tests.rs" {
            files.push((name, std::fs::read_to_string(path).unwrap()));
        }
    }
    files
}

pub fn imports(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Imports {
    let modules: BTreeMap<_, _> = (files.iter())
        .map(|(file, text)| parse(file.as_ref(), text.as_ref()))
        .collect();
    let imports_of = |(name, module): (&Names, &Module)| {
        let paths = module.paths.iter();
        let files = paths.map(|path| modules[&resolve(&modules, name, path)].file.clone());
        let others = files.filter(|file| *file != module.file);
        (module.file.clone(), others.collect())
    };
    modules.iter().map(imports_of).collect()
}

fn parse(file: &str, text: &str) -> (Names, Module) {
    let mut name: Names = (file.trim_end_matches(".rs").split('/').map(String::from)).collect();
    name.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
    let mut module = Module {
        file: file.into(),
        paths: Vec::new(),
        uses: Vec::new(),
    };
    scan(text.parse().unwrap(), &[], false, &mut module);
    (name, module)
}

/// Collects paths from tokens rather than from a syntax tree, so that it sees inside macros too.
/// Within the braces of `use a::{b, c}`, `prefix` is `a`.
fn scan(tokens: TokenStream, prefix: &[String], mut in_use: bool, module: &mut Module) {
    let mut tokens = tokens.into_iter().peekable();
    let mut path = prefix.to_vec();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(word) if word == "use" => in_use = true,
            TokenTree::Ident(word) if word == "mod" => {
                let name = tokens.next().map(|name| name.to_string());
                // This skips the body of `mod tests`.
                tokens.next_if(|_| name.as_deref() == Some("tests"));
            }
            TokenTree::Ident(word) => {
                path.push(word.to_string());
                let is_colon = |token: &TokenTree| token.to_string() == ":";
                if tokens.next_if(is_colon).is_some() && tokens.next_if(is_colon).is_some() {
                    continue;
                }
            }
            TokenTree::Group(group) => {
                let is_list = in_use && group.delimiter() == Delimiter::Brace;
                let prefix = if is_list { &path[..] } else { &[] };
                scan(group.stream(), prefix, is_list, module);
                path.clear();
            }
            TokenTree::Punct(mark) if mark.as_char() == ';' => in_use = false,
            _ => {}
        }
        let path = std::mem::replace(&mut path, prefix.to_vec());
        if path.len() > prefix.len().max(usize::from(!in_use)) {
            module.uses.extend(in_use.then(|| path.clone()));
            module.paths.push(path);
        }
    }
}

/// The module that defines what `path` names in module `from`, or `from` if no other does.
fn resolve(modules: &BTreeMap<Names, Module>, from: &Names, path: &[String]) -> Names {
    let mut current = from.clone();
    for (position, name) in path.iter().enumerate() {
        let child = [&current[..], std::slice::from_ref(name)].concat();
        match name.as_str() {
            "crate" => current.clear(),
            "super" => _ = current.pop(),
            "self" => {}
            _ if modules.contains_key(&child) => current = child,
            // Either another crate's name, or one that a `use` in this file has accounted for.
            _ if position == 0 => break,
            _ => {
                let mut uses = modules[&current].uses.iter();
                // A `use` that leads back to itself names an item of this file, such as a macro.
                return match uses.find(|used| used.last() == Some(name)) {
                    Some(reexport) if (&current, &reexport[..]) != (from, path) => {
                        resolve(modules, &current, reexport)
                    }
                    _ => current,
                };
            }
        }
    }
    current
}

#[test]
fn imports_are_found_in_lists_expressions_macros_and_reexports() {
    let found = imports(&[
        ("lib.rs", "mod a; mod b; pub use b::inner::{Moved, other};"),
        ("a.rs", "use crate::{Moved, c::{self, x}}; use std::d;"),
        ("b/mod.rs", "mod inner; mod tests { use crate::a::X; }"),
        (
            "b/inner.rs",
            "fn f(d: u8) { m!(super::super::d::g::<u8>()) }",
        ),
        ("c.rs", "use super::b::*; // crate::a::X"),
        ("d.rs", "pub(crate) fn g() {}"),
    ]);
    let pairs = found.iter().flat_map(|(file, imported)| {
        (imported.iter()).map(move |imported| format!("{file} {imported}"))
    });
    let expected = [
        "a.rs b/inner.rs",
        "a.rs c.rs",
        "b/inner.rs d.rs",
        "c.rs b/mod.rs",
        "lib.rs b/inner.rs",
    ];
    assert_eq!(pairs.collect::<Vec<_>>(), expected);
}
