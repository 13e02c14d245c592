//! The generated parts of the C++ header.

use super::declarations::{Field, Type, fields};

pub fn generate(part: &str, c_type: &str) -> Vec<String> {
    let line = match part {
        "fields" => member,
        "conversion" => conversion,
        _ => panic!("there is no region called {part:?}"),
    };
    fields(c_type).iter().map(line).collect()
}

fn member(field: &Field) -> String {
    let name = field.name;
    let (cpp_type, default) = match field.kind {
        Type::Flag => ("bool", "false"),
        Type::Integer if name == "max_size" => ("std::uint64_t", "no_max_size"),
        Type::Integer => ("std::uint64_t", "0"),
        Type::Real => ("double", "0"),
    };
    match field.given_bit {
        Some(_) => format!("std::optional<{cpp_type}> {name};"),
        None => format!("{cpp_type} {name} = {default};"),
    }
}

fn conversion(field: &Field) -> String {
    let name = field.name;
    match &field.given_bit {
        Some(bit) => format!("give(from.{name}, to.{name}, {bit});"),
        None => format!("to.{name} = from.{name};"),
    }
}
