// Boost.Bloom's bulk calls, for the benchmark to call from Rust.

#include <boost/bloom.hpp>
#include <boost/version.hpp>
#include <cstddef>
#include <cstdint>
#include <type_traits>

static_assert(BOOST_VERSION >= 109000, "the bulk calls need Boost 1.90");

namespace {

struct Key {
    std::uint64_t low;
    std::uint64_t high;
};

// One multiplication, as foldhash gives the Rust peers.
struct FoldedMultiply {
    using is_avalanching = std::true_type;

    std::size_t operator()(const Key &key) const {
        const auto product = static_cast<__uint128_t>(key.low ^ 0x13198a2e03707344U) *
                             (key.high ^ 0xa4093822299f31d0U);
        return static_cast<std::size_t>(product >> 64U) ^ static_cast<std::size_t>(product);
    }
};

using Filter = boost::bloom::filter<Key, 1, boost::bloom::fast_multiblock64<8>, 0, FoldedMultiply>;

} // namespace

extern "C" {

void *boost_bloom_new(std::size_t keys, double error_rate) {
    return new Filter(keys, error_rate);
}

void boost_bloom_free(void *filter) {
    delete static_cast<Filter *>(filter);
}

std::size_t boost_bloom_bits(const void *filter) {
    return static_cast<const Filter *>(filter)->capacity();
}

void boost_bloom_insert(void *filter, const void *keys, std::size_t count) {
    const auto *first = static_cast<const Key *>(keys);
    static_cast<Filter *>(filter)->insert(first, first + count);
}

void boost_bloom_contains(const void *filter, const void *keys, std::size_t count, bool *present) {
    const auto *first = static_cast<const Key *>(keys);
    static_cast<const Filter *>(filter)->may_contain(
        first, first + count, [&present](const Key &, bool found) { *present++ = found; });
}
}
