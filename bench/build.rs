//! Compiles Boost.Bloom for this very processor, which is how it is fastest, or for the instructions
//! that `EVERBLOOM_KERNEL` holds everbloom to.

fn main() {
    println!("cargo::rerun-if-changed=native/boost_bloom.cpp");
    println!("cargo::rerun-if-env-changed=BOOST_INCLUDE");
    println!("cargo::rerun-if-env-changed=EVERBLOOM_KERNEL");
    let processor = match std::env::var("EVERBLOOM_KERNEL").as_deref() {
        Ok("avx2") => "-march=x86-64-v3",
        _ => "-march=native",
    };
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .flag(processor)
        .define("NDEBUG", None)
        .warnings(false)
        .includes(std::env::var_os("BOOST_INCLUDE"))
        .file("native/boost_bloom.cpp")
        .compile("boost_bloom");
}
