// Times the C++ calls. src/interfaces.rs says what the arguments and the printed figures are.

#include <chrono>
#include <everbloom.hpp>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t key_bytes = 16;
constexpr std::size_t batch = 16384;
constexpr std::size_t cached = 256;

template <class Call>
void time_each(std::size_t count, std::size_t step, Call call) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t at = 0; at < count; at += step) {
        static_cast<void>(call(at));
    }
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() / static_cast<double>(count) << ' ';
}

void run(const std::vector<std::string> &arguments) {
    const std::size_t count = std::stoull(arguments.at(2));
    std::string bytes(count * key_bytes, '\0');
    std::cin.exceptions(std::ios::failbit);
    std::cin.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    const auto key = [&](std::size_t at) {
        return std::string_view(&bytes[at * key_bytes], key_bytes);
    };
    std::vector<std::uint64_t> offsets{0};
    std::vector<std::vector<std::string_view>> lists(count / batch);
    for (std::size_t at = 0; at < count; at++) {
        offsets.push_back((at + 1) * key_bytes);
        lists[at / batch].push_back(key(at));
    }
    const auto packed = [&](std::size_t at) {
        return everbloom::packed_keys(bytes, &offsets[at], batch);
    };

    const auto reader = everbloom::reader::open(arguments.at(1));
    for (int pass = 0; pass < 2; pass++) {
        time_each(count, batch, [&](std::size_t at) { return reader.contains_batch(packed(at)); });
    }
    time_each(count, batch,
              [&](std::size_t at) { return reader.contains_batch(lists[at / batch]); });
    time_each(count, 1, [&](std::size_t at) { return reader.contains(key(at)); });
    time_each(count, 1, [&](std::size_t at) { return reader.contains(key(at % cached)); });

    everbloom::options options;
    options.error_rate = 0.01;
    auto writer = everbloom::writer::create(arguments.at(3), options);
    time_each(count, batch, [&](std::size_t at) { return writer.insert_batch(packed(at)); });
    writer = everbloom::writer::create(arguments.at(4), options);
    time_each(count, 1, [&](std::size_t at) { return writer.insert(key(at)); });
    time_each(count, 1, [](std::size_t) { return everbloom_error_errno(nullptr); });
}

} // namespace

int main(int argc, char **argv) {
    try {
        run({argv, argv + argc});
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
