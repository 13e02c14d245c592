//! Reads the C header's declarations, as cbindgen lays them out.

#[path = "../../../src/error_kind.rs"]
mod error_kind;

pub const HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/everbloom.h"));

/// Fields that C++ and Go convert by hand, because they are no plain number or flag there.
const BY_HAND: [&str; 11] = [
    "size",
    "wait_ms",
    "single_host",
    "given",
    "id",
    "sub_filter_count",
    "sub_filters",
    "next",
    "live_generation_count",
    "live_generations",
    "sync_nanoseconds",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    /// An integer of this C type, whose documentation says that it is true or false.
    Flag(&'static str),
    Integer,
    Real,
    /// An integer whose name ends in `_ms`.
    Duration,
}

pub struct Field {
    pub name: &'static str,
    pub kind: Type,
    pub doc: Vec<&'static str>,
    /// For a store's parameter, the name of its bit in `everbloom_options.given`.
    pub given_bit: Option<String>,
}

impl Field {
    /// The name in C++ and Go, where a duration's type gives its unit.
    pub fn name_without_unit(&self) -> &'static str {
        without_unit(self.name)
    }
}

pub fn without_unit(name: &str) -> &str {
    name.strip_suffix("_ms").unwrap_or(name)
}

/// Each documented declaration in `text`, after the lines of its comment.
fn documented(text: &'static str) -> impl Iterator<Item = (Vec<&'static str>, &'static str)> {
    text.split("/**\n").skip(1).map(|item| {
        let (comment, rest) = item.split_once("*/\n").unwrap();
        let doc = (comment.lines()).filter_map(|line| line.trim().strip_prefix("* "));
        (doc.collect(), rest.lines().next().unwrap().trim())
    })
}

/// The plain fields of a struct. Parameters come first, in the order of their bits.
pub fn fields(c_type: &str) -> Vec<Field> {
    let (before, _) = HEADER.split_once(&format!("}} {c_type};")).unwrap();
    let (_, body) = before.rsplit_once("typedef struct {").unwrap();
    let place = |bit: &String| HEADER.find(&format!("#define {bit} "));
    let mut fields = Vec::new();
    for (doc, declaration) in documented(body) {
        let (type_name, name) = declaration.rsplit_once([' ', '*']).unwrap();
        let name = name.split(['[', ';']).next().unwrap();
        let kind = match type_name {
            _ if BY_HAND.contains(&name) => continue,
            "uint32_t" | "uint64_t" if without_unit(name) != name => Type::Duration,
            _ if doc[0].starts_with("Not 0:") || doc[0].starts_with("1 if ") => {
                Type::Flag(type_name)
            }
            "uint64_t" => Type::Integer,
            "double" => Type::Real,
            _ => panic!("convert `{declaration}` by hand, and add it to BY_HAND"),
        };
        let given_bit = Some(format!("EVERBLOOM_GIVEN_{}", name.to_uppercase()))
            .filter(|bit| c_type == "everbloom_options" && place(bit).is_some());
        fields.push(Field {
            name,
            kind,
            doc,
            given_bit,
        });
    }
    fields.sort_by_key(|field| {
        field
            .given_bit
            .as_ref()
            .and_then(place)
            .unwrap_or(usize::MAX)
    });
    fields
}

/// The documentation of each status but success, and its name without `EVERBLOOM_`.
pub fn failures() -> Vec<(Vec<&'static str>, &'static str)> {
    // The header lists PANIC, OK and then the error kinds.
    let constants = documented(HEADER).filter_map(|(doc, declaration)| {
        let (name, _) = declaration
            .strip_prefix("#define EVERBLOOM_")?
            .split_once(' ')?;
        Some((doc, name))
    });
    (constants.skip_while(|&(_, name)| name != "PANIC"))
        .filter(|&(_, name)| name != "OK")
        .take(1 + error_kind::KINDS.len())
        .collect()
}
