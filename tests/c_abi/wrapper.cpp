// The C++ header: ownership, exceptions, conversions and every kind of range.

#include <everbloom.hpp>

#include "check.h"

#include <cerrno>
#include <forward_list>
#include <fstream>
#include <list>
#include <sstream>
#if __cplusplus >= 202002L
#include <ranges>
#endif

namespace {

using everbloom::answers;
using everbloom::reader;
using everbloom::writer;

template <class T>
constexpr bool move_only =
    std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T> &&
    !std::is_copy_constructible_v<T> && std::is_nothrow_destructible_v<T>;
static_assert(move_only<writer> && move_only<reader> && move_only<everbloom::builder>);
static_assert(std::is_nothrow_copy_constructible_v<everbloom::error>);

template <class Call>
everbloom::error thrown_by(Call call) {
    try {
        static_cast<void>(call());
    } catch (const everbloom::error &failure) {
        return failure;
    }
    return {EVERBLOOM_OK, "nothing was thrown"};
}

#define THROWS(expected, ...) CHECK(thrown_by([&] { return __VA_ARGS__; }).status() == (expected))

everbloom::options strict(std::optional<std::uint64_t> capacity = 2) {
    everbloom::options options;
    options.error_rate = 1e-12;
    options.capacity = capacity;
    return options;
}

// Too long for a string's inline buffer, so that the sanitizer sees any use of a dead one.
std::string long_key(int number) {
    return std::string(40, 'k') + std::to_string(number);
}

// Yields temporaries, has a size, and ends with a sentinel.
struct generated_keys {
    struct sentinel {};
    struct iterator {
        int number;
        std::string operator*() const { return long_key(number); }
        void operator++() { ++number; }
        bool operator!=(sentinel /*end*/) const { return number < 3; }
    };
    [[nodiscard]] iterator begin() const { return {0}; }
    [[nodiscard]] sentinel end() const { return {}; }
    [[nodiscard]] std::size_t size() const { return 3; }
};

// Can be read once, and yields references to one string that it keeps changing.
struct streamed_keys {
    std::istringstream stream{long_key(0) + ' ' + long_key(1) + ' ' + long_key(2)};
    auto begin() { return std::istream_iterator<std::string>(stream); }
    auto end() { return std::istream_iterator<std::string>(); }
    [[nodiscard]] std::size_t size() const { return 3; }
};

void any_range_is_a_batch() {
    const auto store = writer::create("ranges", strict());
    const std::vector<std::string> keys{long_key(0), long_key(1), long_key(2)};
    const std::string joined = keys[0] + keys[1] + keys[2];
    const std::uint64_t offsets[] = {0, 41, 82, 123};
    const char *c_strings[] = {keys[0].c_str(), keys[1].c_str(), keys[2].c_str()};
    store.append(keys[1]);

    const answers middle{0, 1, 0};
    CHECK(store.contains_batch(keys) == middle);
    CHECK(store.contains_batch(c_strings) == middle);
    CHECK(store.contains_batch({long_key(0), long_key(1), "other"}) == middle);
    CHECK(store.contains_batch(std::list<std::string>(keys.begin(), keys.end())) == middle);
    CHECK(store.contains_batch(std::forward_list<std::string_view>(keys.begin(), keys.end())) ==
          middle);
    CHECK(store.contains_batch(everbloom::packed_keys(joined, offsets, 3)) == middle);
    CHECK(store.contains_batch(generated_keys{}) == middle);
    CHECK(store.contains_batch(streamed_keys{}) == middle);
#if __cplusplus >= 202002L
    auto made = std::views::iota(0, 3) | std::views::transform(long_key);
    CHECK(store.contains_batch(made) == middle);
    CHECK(store.contains_batch(keys | std::views::filter([](auto &) { return true; })) == middle);
    CHECK(store.contains_batch(keys | std::views::drop(1)) == answers{1, 0});
#endif
    CHECK(store.contains_batch({}).empty() &&
          store.contains_batch(std::forward_list<std::string>()).empty());
    CHECK(store.contains_batch({"one"}) == answers{0} &&
          store.contains_batch({"one", "two"}) == answers{0, 0});
    THROWS(EVERBLOOM_INVALID_ARGUMENT,
           store.contains_batch(everbloom::packed_keys("", offsets, 3)));
}

void reading_and_writing() {
    auto store = writer::open_or_create("store", strict());
    const auto follower = reader::open("store");
    const std::string_view with_nul("a\0b", 3);

    CHECK(store.insert(with_nul) && !store.insert(with_nul) && store.insert({}));
    CHECK(store.contains(with_nul) && follower.contains("") && !follower.contains("a"));
    CHECK(store.preview({"x", "", "x"}) == answers{1, 0, 0});
    CHECK(follower.preview({"x", "", "x"}) == answers{1, 0, 0});
    CHECK(store.insert_batch({"x", "", "x"}) == answers{1, 0, 0});
    CHECK(follower.preview(generated_keys{}) == answers{1, 1, 1});
    store.append_batch({long_key(0)});
    CHECK(store.preview(generated_keys{}) == answers{0, 1, 1});
    CHECK(follower.contains_batch(generated_keys{}) == answers{1, 0, 0});
    CHECK(store.insert_batch(generated_keys{}) == answers{0, 1, 1});
    store.append_batch(generated_keys{});
    CHECK(follower.contains_batch({"x", "y"}) == answers{1, 0} && follower.stats().keys == 9);

    CHECK(store.bookmark().empty());
    store.sync_with_bookmark(with_nul);
    store.sync();
    CHECK(store.bookmark() == with_nul && follower.bookmark() == with_nul);
    store.close();
    CHECK(follower.stats().closed);
}

void ownership() {
    auto first = writer::create("first", strict());
    THROWS(EVERBLOOM_LOCKED, writer::open("first"));
    first = writer::create("second", strict());
    CHECK(writer::open("first").insert("assignment and destruction both close"));
    CHECK(!writer::open("first").insert("assignment and destruction both close"));

    first.close();
    first.close();
    CHECK(first.native_handle() == nullptr);
    THROWS(EVERBLOOM_INVALID_ARGUMENT, first.contains("a"));
    auto follower = reader::open("first");
    follower.close();
    THROWS(EVERBLOOM_INVALID_ARGUMENT, follower.contains("a"));
}

void errors() {
    auto options = strict();
    options.no_growth = true;
    const auto store = writer::create("full", options);
    const auto full = thrown_by([&] { return store.insert_batch({"a", "a", "b", "c", "d"}); });
    CHECK(full.status() == EVERBLOOM_FULL && full.applied() == 3);
    CHECK(full.answers() == answers{1, 0, 1} && strstr(full.what(), "full") != nullptr);
    CHECK(thrown_by([&] {
              writer::create("full too", options).append_batch({"a", "a", "a"});
          }).applied() == 2);

    CHECK(thrown_by([] { return reader::open(std::string(1000, 'x')); }).os_error() ==
          ENAMETOOLONG);
    THROWS(EVERBLOOM_INVALID_ARGUMENT, reader::open(std::string("full\0.old", 9)));
    options.wait = std::chrono::seconds(-1);
    THROWS(EVERBLOOM_LOCKED, writer::open("full", options));
}

void options_and_statistics() {
    auto options = strict(1);
    options.growth = 4;
    options.tightening = 0.75;
    options.seed = 0;
    options.max_size = 1U << 30U;
    const auto store = writer::create("stats", options);
    store.append_batch({"a", "b"});

    const everbloom::stats stats = store.stats();
    CHECK(stats.error_rate == 1e-12 && stats.capacity == 1 && stats.growth == 4);
    CHECK(stats.tightening == 0.75 && stats.seed == 0 && stats.max_size == 1U << 30U);
    CHECK(!stats.no_growth && !stats.closed && stats.keys == 2 &&
          stats.id != everbloom::stats().id);
    CHECK(stats.current_error_rate > 0 && stats.current_error_rate < stats.compound_error_rate);
    CHECK(stats.sub_filters.size() == 2 && stats.sub_filters[1].capacity == 4);
    CHECK(stats.next && stats.next->capacity == 16);
    store.set_max_size(everbloom::no_max_size);
    CHECK(store.stats().max_size == everbloom::no_max_size);

    const auto planned = everbloom::plan(options, 2);
    CHECK(planned.stats.bytes == stats.bytes);
    CHECK(planned.single_filter_bytes > 0 && planned.single_filter_bytes < stats.bytes);
    CHECK(everbloom::version() == EVERBLOOM_VERSION && !everbloom::kernel().empty());
}

void shipping() {
    THROWS(EVERBLOOM_EMPTY_INPUT, everbloom::builder("list", strict({})).finish());
    everbloom::builder empty("list", strict({}));
    empty.allow_empty();
    CHECK(empty.finish().keys == 0);
    THROWS(EVERBLOOM_INVALID_ARGUMENT, empty.add_batch({"spent"}));
    const auto served = reader::open("list");
    CHECK(!served.is_replaced());

    everbloom::ship_options ship;
    ship.replace = true;
    everbloom::builder builder("list", strict({}), ship);
    builder.add("a");
    builder.add_batch({"a", "b"});
    builder.add_batch(generated_keys{});
    builder.set_bookmark("v2");
    std::uint64_t last = 0;
    CHECK(builder.finish([&](std::uint64_t done, std::uint64_t) { last = done; }).keys == 5);
    CHECK(last > 0 && served.is_replaced());

    CHECK(everbloom::snapshot("list", "copy").keys == 5 && reader::open("copy").bookmark() == "v2");
}

void archives_and_merging() {
    writer::create("left", strict(100)).append("l");
    CHECK(everbloom::create_like("left", "right").capacity == 100);
    writer::open("right").append("r");
    CHECK(everbloom::merge({"left", "right"}, "both").keys == 2);

    everbloom::export_store("both", "both.tar");
    everbloom::import_store("both.tar", "by-path");
    std::stringstream stream;
    stream.exceptions(std::ios::failbit | std::ios::eofbit);
    everbloom::export_store("by-path", stream);
    CHECK(everbloom::import_store(stream, "by-stream").keys == 2);
    CHECK(reader::open("by-stream").contains_batch({"l", "r", "x"}) == answers{1, 1, 0});

    std::fstream unopened;
    THROWS(EVERBLOOM_IO, everbloom::export_store("both", unopened));
    THROWS(EVERBLOOM_IO, everbloom::import_store(unopened, "none"));
}

void damage() {
    writer::create("hurt", strict()).close();
    CHECK(everbloom::verify("hurt").is_sound());
    damage_last_page("hurt/0000.filter");
    const auto found = everbloom::verify("hurt");
    CHECK(!found.is_sound() && found.bytes > 0 && found.damage[0].file == "0000.filter");
    CHECK(found.damage[0].start == 8192 && found.damage[0].end == 12288 &&
          !found.damage[0].problem.empty());

    everbloom::repair_options options;
    options.dry_run = true;
    const auto report = everbloom::repair("hurt", options);
    CHECK(report.damage.size() == 1 && report.filled_pages == 1 && report.exceeds_promised_rate);
    CHECK(report.promised_error_rate == 1e-12 && report.compound_error_rate > 0.9);
    THROWS(EVERBLOOM_RATE_NOT_ACCEPTED, everbloom::repair("hurt"));

    options.dry_run = false;
    options.accept_rate = true;
    const auto cancelling = [](std::uint64_t, std::uint64_t) { everbloom::cancel(); };
    THROWS(EVERBLOOM_CANCELLED, everbloom::verify("hurt", cancelling));
    THROWS(EVERBLOOM_CANCELLED, everbloom::repair("hurt", options, cancelling));
    CHECK(!everbloom::verify("hurt").is_sound());

    int calls = 0;
    const auto throwing = [&](std::uint64_t, std::uint64_t) {
        ++calls;
        throw everbloom::error(-7, "from the listener");
    };
    THROWS(-7, everbloom::repair("hurt", options, throwing));
    CHECK(calls == 1 && everbloom::verify("hurt").is_sound());
}

void cancelled_shipping() {
    const auto cancelling = [](std::uint64_t, std::uint64_t) { everbloom::cancel(); };
    std::filesystem::create_directory("out");
    everbloom::builder builder("out/built", strict({}));
    builder.add("a");
    THROWS(EVERBLOOM_CANCELLED, builder.finish(cancelling));
    writer::create("original", strict()).close();
    THROWS(EVERBLOOM_CANCELLED, everbloom::snapshot("original", "out/copy", {}, cancelling));
    CHECK(std::filesystem::is_empty("out"));
    THROWS(EVERBLOOM_INVALID_ARGUMENT, everbloom::cancel());
}

void the_log_and_the_counters() {
    auto options = strict(1000);
    const auto log_bytes = [&](const char *path) {
        const auto store = writer::create(path, options);
        sync_often(store.native_handle());
        CHECK(store.insert_batch({"a", "b", "a"}) == answers{1, 1, 0});
        const everbloom::counters counters = store.counters();
        CHECK(counters.keys_offered == 11 && counters.keys_new == 10);
        CHECK(counters.keys_unsynced == 2 && counters.syncs == 8 && counters.sync_time.count() > 0);
        const everbloom::stats stats = reader::open(path).stats();
        CHECK(stats.pending_keys == (stats.log_bytes > 0 ? 2 : 0));
        CHECK(counters.keys_pending == stats.pending_keys);
        return stats.log_bytes;
    };
    CHECK(log_bytes("default-log") > 1 << 20);
    options.max_log_size = 1 << 16;
    const auto small = log_bytes("small-log");
    CHECK(small > 0 && small <= 1 << 16);
    options.max_log_size = 0;
    CHECK(log_bytes("no-log") == 0);
}

template <class Handle>
void preloading(const Handle &store) {
    bool has_ended = false;
    store.preload();
    store.preload([&](auto done, auto total) { has_ended = total > 0 && done == total; });
    CHECK(has_ended);
    THROWS(EVERBLOOM_CANCELLED, store.preload([](auto, auto) { everbloom::cancel(); }));
    THROWS(EVERBLOOM_FULL,
           store.preload([](auto, auto) { throw everbloom::error(EVERBLOOM_FULL, "thrown"); }));
}

void durations_saturate() {
    using std::chrono::milliseconds;
    const auto in_c = [](milliseconds turn_wait) {
        everbloom::options options;
        options.turn_wait = turn_wait;
        return everbloom::detail::to_c(options).turn_wait_ms;
    };
    CHECK(in_c(std::chrono::seconds(2)) == 2000 && in_c(milliseconds(1)) == 1);
    CHECK(in_c(milliseconds(-1)) == 0);
    CHECK(in_c(milliseconds(1LL << 32)) == UINT32_MAX && in_c(milliseconds::max()) == UINT32_MAX);
    std::uint64_t wide = 0;
    everbloom::detail::store(milliseconds(1LL << 32), wide);
    CHECK(everbloom::detail::duration_of(wide) == milliseconds(1LL << 32));
    CHECK(everbloom::detail::duration_of(UINT64_MAX) == milliseconds::max());
}

void shared_writers() {
    auto options = strict();
    options.shared = true;
    const auto first = writer::open_or_create("shared", options);
    const auto second = writer::open_or_create("shared", options);
    CHECK(first.insert("a") && second.insert_batch({"a", "b"}) == answers{0, 1});
    CHECK(first.contains("b"));
    THROWS(EVERBLOOM_LOCKED, writer::open("shared"));
}

void windows() {
    using std::chrono::hours;
    auto options = strict();
    for (const auto length : {hours(-1), hours(0)}) {
        options.window = length;
        THROWS(EVERBLOOM_INVALID_ARGUMENT, writer::create("window", options));
    }
    options.window = hours(2);
    options.generations = 2;
    options.refresh = options.event_time = true;
    const auto store = writer::create("window", options);
    const std::chrono::system_clock::time_point start(hours(1000));
    store.advance_time(start);
    CHECK(store.insert("a"));

    const auto stats = store.stats();
    CHECK(stats.window == hours(2) && stats.generations == 2 && stats.refresh && stats.event_time);
    CHECK(stats.time == 3'600'000'000 && stats.live_generations.size() == 1);
    CHECK(stats.live_generations[0].expiry == 3'610'800'000);
    THROWS(EVERBLOOM_INVALID_ARGUMENT, (store.advance_time(start + hours(10'000)), 0));
    CHECK(store.contains("a"));
    store.advance_time(start + hours(10'000), true);
    CHECK(!store.contains("a"));
}

void ignoring_case() {
    auto options = strict();
    options.ignore_case = true;
    const auto store = writer::create("any case", options);
    CHECK(store.insert("Key") && store.insert_batch({"KEY", "b"}) == answers{0, 1});
    CHECK(reader::open("any case").contains("kEY") && store.stats().ignore_case);
    options.ignore_case = false;
    writer::create("one case", options).close();
    options.ignore_case = true;
    THROWS(EVERBLOOM_MISMATCH, writer::open("one case", options));
}

} // namespace

int main() try {
    any_range_is_a_batch();
    reading_and_writing();
    ownership();
    errors();
    options_and_statistics();
    shipping();
    archives_and_merging();
    damage();
    cancelled_shipping();
    the_log_and_the_counters();
    durations_saturate();
    shared_writers();
    windows();
    ignoring_case();
    preloading(writer::create("preloaded", strict()));
    preloading(reader::open("preloaded"));
    puts("passed");
} catch (const std::exception &failure) {
    check_at(false, failure.what(), __FILE__, __LINE__);
}
