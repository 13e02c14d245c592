//! Compiles Boost.Bloom for this very processor, which is how it is fastest.

fn main() {
    println!("cargo::rerun-if-changed=native/boost_bloom.cpp");
    println!("cargo::rerun-if-env-changed=BOOST_INCLUDE");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flag("-march=native")
        .define("NDEBUG", None)
        .warnings(false)
        .includes(std::env::var_os("BOOST_INCLUDE"))
        .file("native/boost_bloom.cpp")
        .compile("boost_bloom");
}
