// everbloom for C++17: a scalable Bloom filter that lives on disk.
//
// This header wraps everbloom.h, which is the manual: it says what each call promises.
//
//     everbloom::options options;
//     options.error_rate = 0.001;
//     auto seen = everbloom::writer::open_or_create("seen.bloom", options);
//     std::cout << (seen.insert("apple") ? "new" : "seen before") << '\n';
//     seen.close();
//
// Every failure of the library is thrown as everbloom::error. Handles can be moved but not copied,
// and using one that was closed or moved from throws. Threads may share a handle's const members.
//
// A batch is a braced list, a packed_keys, or any range whose elements convert to std::string_view.
// The keys of a container are read in place. Those of a range that makes them on the fly, or has no
// size, are copied first.

#ifndef EVERBLOOM_HPP
#define EVERBLOOM_HPP

#include "everbloom.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <istream>
#include <iterator>
#include <limits>
#include <memory>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace everbloom {

/// One 0 or 1 for each key of a batch.
using answers = std::vector<std::uint8_t>;

/// The one exception that the library throws, besides std::bad_alloc.
class error : public std::runtime_error {
public:
    error(everbloom_status status, const char *message, int os_error = 0, std::size_t applied = 0,
          everbloom::answers answered = {})
        : std::runtime_error(message), status_(status), os_error_(os_error), applied_(applied),
          answers_(std::make_shared<everbloom::answers>(std::move(answered))) {}

    /// EVERBLOOM_LOCKED, EVERBLOOM_FULL and so on.
    [[nodiscard]] everbloom_status status() const noexcept { return status_; }
    /// The errno of the system call that failed, or 0 if there was none.
    [[nodiscard]] int os_error() const noexcept { return os_error_; }
    /// How many of a failed batch's first keys were applied.
    [[nodiscard]] std::size_t applied() const noexcept { return applied_; }
    /// The answers for those keys, if the call gives answers.
    [[nodiscard]] const everbloom::answers &answers() const noexcept { return *answers_; }

private:
    everbloom_status status_;
    int os_error_;
    std::size_t applied_;
    // Shared, so that copying the exception cannot throw.
    std::shared_ptr<const everbloom::answers> answers_;
};

/// As a `max_size`: no size cap.
inline constexpr std::uint64_t no_max_size = EVERBLOOM_NO_MAX_SIZE;
/// The most bytes that a bookmark can have.
inline constexpr std::size_t max_bookmark_bytes = EVERBLOOM_MAX_BOOKMARK_BYTES;

/// See everbloom_options. A parameter that is not set takes the stored value, or the default.
/// Setting `max_log_size` to 0 turns the log off.
struct options {
    // Generated: fields of everbloom_options.
    std::optional<double> error_rate;
    std::optional<std::uint64_t> capacity;
    std::optional<double> growth;
    std::optional<double> tightening;
    std::optional<bool> no_growth;
    std::optional<std::uint64_t> max_size;
    std::optional<std::uint64_t> seed;
    std::optional<std::uint64_t> max_log_size;
    std::optional<std::chrono::milliseconds> window;
    std::optional<std::uint64_t> window_keys;
    std::optional<std::uint64_t> generations;
    std::optional<bool> refresh;
    std::optional<bool> event_time;
    std::optional<bool> ignore_case;
    bool shared = false;
    std::chrono::milliseconds turn_wait = {};
    // End of generated code.
    std::chrono::milliseconds wait{0};
    bool single_host = false;
};

/// See everbloom_ship_options.
struct ship_options {
    // Generated: fields of everbloom_ship_options.
    bool replace = false;
    // End of generated code.
    std::chrono::milliseconds wait{0};
    bool single_host = false;
};

/// See everbloom_repair_options.
struct repair_options {
    // Generated: fields of everbloom_repair_options.
    bool dry_run = false;
    bool accept_rate = false;
    // End of generated code.
    std::chrono::milliseconds wait{0};
    bool single_host = false;
};

/// A view of keys in one buffer: key i runs from offsets[i] to offsets[i + 1].
struct packed_keys {
    /// `key_offsets` points to `key_count + 1` offsets.
    explicit packed_keys(std::string_view key_bytes, const std::uint64_t *key_offsets,
                         std::size_t key_count) noexcept
        : bytes(key_bytes), offsets(key_offsets), count(key_count) {}

    std::string_view bytes;
    const std::uint64_t *offsets;
    std::size_t count;
};

/// One sub-filter of a store.
using sub_filter_stats = everbloom_sub_filter_stats;

/// One generation of a window.
using generation_stats = everbloom_generation_stats;

/// See everbloom_stats.
struct stats {
    std::array<std::uint8_t, 16> id{};
    // Generated: fields of everbloom_stats.
    double error_rate = 0;
    std::uint64_t capacity = 0;
    double growth = 0;
    double tightening = 0;
    std::uint64_t seed = 0;
    std::uint64_t max_size = no_max_size;
    bool no_growth = false;
    bool closed = false;
    std::uint64_t keys = 0;
    std::uint64_t bytes = 0;
    double compound_error_rate = 0;
    double current_error_rate = 0;
    std::uint64_t pending_keys = 0;
    std::uint64_t log_bytes = 0;
    std::chrono::milliseconds window = {};
    std::uint64_t window_keys = 0;
    std::uint64_t generations = 0;
    bool refresh = false;
    bool event_time = false;
    std::uint64_t time = 0;
    bool ignore_case = false;
    // End of generated code.
    std::vector<sub_filter_stats> sub_filters;
    std::optional<sub_filter_stats> next;
    std::vector<generation_stats> live_generations;
};

/// See everbloom_counters.
struct counters {
    // Generated: fields of everbloom_counters.
    std::uint64_t keys_offered = 0;
    std::uint64_t keys_new = 0;
    std::uint64_t keys_unsynced = 0;
    std::uint64_t keys_pending = 0;
    std::uint64_t syncs = 0;
    std::uint64_t checkpoints = 0;
    std::uint64_t growths = 0;
    std::uint64_t bytes_flushed = 0;
    // End of generated code.
    std::chrono::nanoseconds sync_time{0};
};

/// See everbloom_plan().
struct plan_report {
    everbloom::stats stats;
    std::uint64_t single_filter_bytes = 0;
};

/// See everbloom_damage.
struct damage {
    std::string file;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::string problem;
};

/// See everbloom_verification.
struct verification {
    std::vector<everbloom::damage> damage;
    std::uint64_t bytes = 0;

    [[nodiscard]] bool is_sound() const noexcept { return damage.empty(); }
};

/// See everbloom_repair_report.
struct repair_report {
    std::vector<everbloom::damage> damage;
    std::uint64_t filled_pages = 0;
    double promised_error_rate = 0;
    double compound_error_rate = 0;
    bool exceeds_promised_rate = false;
};

/// Hears how far a long call has come, and may stop it with cancel(). If it throws, it is not
/// called again; unless it has cancelled, the call still runs to its end, and then throws that
/// exception.
using progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

namespace detail {

template <auto Free>
struct deleter {
    template <class T>
    void operator()(T *pointer) const noexcept {
        Free(pointer);
    }
};

template <class T, auto Free>
using owned = std::unique_ptr<T, deleter<Free>>;

[[noreturn]] inline void fail(everbloom_error *failure, std::size_t applied = 0,
                              answers answered = {}) {
    const owned<everbloom_error, everbloom_error_free> owner(failure);
    throw error(everbloom_error_status(failure), everbloom_error_message(failure),
                everbloom_error_errno(failure), applied, std::move(answered));
}

/// Calls a C function, supplying its last argument.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
    everbloom_error *failure; // Set on failure. A needless store would slow single lookups.
    if (function(arguments..., &failure) != EVERBLOOM_OK) {
        fail(failure);
    }
}

/// Calls a C function whose last two arguments are an output and the error.
template <class Output, class Function, class... Arguments>
Output get(Function function, Arguments... arguments) {
    Output output;
    call(function, arguments..., &output);
    return output;
}

/// C would stop at a NUL, and so use some other path.
inline const char *c_path(const std::filesystem::path &path) {
    if (path.native().find('\0') != std::string::npos) {
        throw error(EVERBLOOM_INVALID_ARGUMENT, "the path contains a NUL byte");
    }
    return path.c_str();
}

/// Sets a field of C's options.
template <class Value, class Field>
void store(const Value &value, Field &field) {
    field = value;
}

/// A duration that does not fit becomes the longest that does, and a negative one becomes 0.
template <class Field>
void store(const std::chrono::milliseconds &value, Field &field) {
    const auto count = value.count() < 0 ? 0 : static_cast<std::uint64_t>(value.count());
    field = static_cast<Field>(std::min<std::uint64_t>(count, std::numeric_limits<Field>::max()));
}

inline std::chrono::milliseconds duration_of(std::uint64_t count) {
    using std::chrono::milliseconds;
    const auto longest = static_cast<std::uint64_t>(milliseconds::max().count());
    return milliseconds(static_cast<milliseconds::rep>(std::min(count, longest)));
}

template <class C, class Options>
C with_lock_options(const Options &from) {
    C to{};
    to.size = sizeof to;
    store(from.wait, to.wait_ms);
    to.single_host = from.single_host;
    return to;
}

inline everbloom_options to_c(const options &from) {
    auto to = with_lock_options<everbloom_options>(from);
    const auto give = [&to](const auto &value, auto &field, std::uint64_t bit) {
        if (value) {
            store(*value, field);
            to.given |= bit;
        }
    };
    // Generated: conversion of everbloom_options.
    give(from.error_rate, to.error_rate, EVERBLOOM_GIVEN_ERROR_RATE);
    give(from.capacity, to.capacity, EVERBLOOM_GIVEN_CAPACITY);
    give(from.growth, to.growth, EVERBLOOM_GIVEN_GROWTH);
    give(from.tightening, to.tightening, EVERBLOOM_GIVEN_TIGHTENING);
    give(from.no_growth, to.no_growth, EVERBLOOM_GIVEN_NO_GROWTH);
    give(from.max_size, to.max_size, EVERBLOOM_GIVEN_MAX_SIZE);
    give(from.seed, to.seed, EVERBLOOM_GIVEN_SEED);
    give(from.max_log_size, to.max_log_size, EVERBLOOM_GIVEN_MAX_LOG_SIZE);
    give(from.window, to.window_ms, EVERBLOOM_GIVEN_WINDOW_MS);
    give(from.window_keys, to.window_keys, EVERBLOOM_GIVEN_WINDOW_KEYS);
    give(from.generations, to.generations, EVERBLOOM_GIVEN_GENERATIONS);
    give(from.refresh, to.refresh, EVERBLOOM_GIVEN_REFRESH);
    give(from.event_time, to.event_time, EVERBLOOM_GIVEN_EVENT_TIME);
    give(from.ignore_case, to.ignore_case, EVERBLOOM_GIVEN_IGNORE_CASE);
    to.shared = from.shared;
    store(from.turn_wait, to.turn_wait_ms);
    // End of generated code.
    return to;
}

inline everbloom_ship_options to_c(const ship_options &from) {
    auto to = with_lock_options<everbloom_ship_options>(from);
    // Generated: conversion of everbloom_ship_options.
    to.replace = from.replace;
    // End of generated code.
    return to;
}

inline everbloom_repair_options to_c(const repair_options &from) {
    auto to = with_lock_options<everbloom_repair_options>(from);
    // Generated: conversion of everbloom_repair_options.
    to.dry_run = from.dry_run;
    to.accept_rate = from.accept_rate;
    // End of generated code.
    return to;
}

/// Copies a result of the C library. An earlier library makes shorter results than the header
/// declares, and the fields that it lacks are left 0.
template <class Result>
Result known(const Result *result) {
    Result fields{};
    const std::size_t size = std::min(result->size, sizeof fields);
    std::memcpy(&fields, result, size);
    fields.size = size;
    return fields;
}

inline stats take(everbloom_stats *result) {
    const owned<everbloom_stats, everbloom_stats_free> owner(result);
    const auto from = known(result);
    stats to;
    std::copy(std::begin(from.id), std::end(from.id), to.id.begin());
    // Generated: conversion of everbloom_stats.
    to.error_rate = from.error_rate;
    to.capacity = from.capacity;
    to.growth = from.growth;
    to.tightening = from.tightening;
    to.seed = from.seed;
    to.max_size = from.max_size;
    to.no_growth = from.no_growth;
    to.closed = from.closed;
    to.keys = from.keys;
    to.bytes = from.bytes;
    to.compound_error_rate = from.compound_error_rate;
    to.current_error_rate = from.current_error_rate;
    to.pending_keys = from.pending_keys;
    to.log_bytes = from.log_bytes;
    to.window = duration_of(from.window_ms);
    to.window_keys = from.window_keys;
    to.generations = from.generations;
    to.refresh = from.refresh;
    to.event_time = from.event_time;
    to.time = from.time;
    to.ignore_case = from.ignore_case;
    // End of generated code.
    for (std::size_t i = 0; i < from.sub_filter_count; ++i) {
        to.sub_filters.push_back(known(from.sub_filters[i]));
    }
    for (std::size_t i = 0; i < from.live_generation_count; ++i) {
        to.live_generations.push_back(known(from.live_generations[i]));
    }
    if (from.next != nullptr) {
        to.next = known(from.next);
    }
    return to;
}

inline counters take(everbloom_counters *result) {
    const owned<everbloom_counters, everbloom_counters_free> owner(result);
    const auto from = known(result);
    counters to;
    // Generated: conversion of everbloom_counters.
    to.keys_offered = from.keys_offered;
    to.keys_new = from.keys_new;
    to.keys_unsynced = from.keys_unsynced;
    to.keys_pending = from.keys_pending;
    to.syncs = from.syncs;
    to.checkpoints = from.checkpoints;
    to.growths = from.growths;
    to.bytes_flushed = from.bytes_flushed;
    // End of generated code.
    to.sync_time = std::chrono::nanoseconds(static_cast<std::int64_t>(from.sync_nanoseconds));
    return to;
}

template <class Result>
std::vector<damage> damage_in(const Result &result) {
    std::vector<damage> parts;
    for (std::size_t i = 0; i < result.damage_count; ++i) {
        const everbloom_damage part = known(result.damage[i]);
        parts.push_back({part.file, part.start, part.end, part.problem});
    }
    return parts;
}

inline verification take(everbloom_verification *result) {
    const owned<everbloom_verification, everbloom_verification_free> owner(result);
    const auto from = known(result);
    return {damage_in(from), from.bytes};
}

inline repair_report take(everbloom_repair_report *result) {
    const owned<everbloom_repair_report, everbloom_repair_report_free> owner(result);
    const auto from = known(result);
    return {damage_in(from), from.filled_pages, from.promised_error_rate, from.compound_error_rate,
            from.exceeds_promised_rate != 0};
}

/// Passes a C function's reports to a listener, and keeps exceptions from unwinding through it.
struct relay {
    const progress &to;
    std::exception_ptr thrown;

    static void report(void *context, std::uint64_t done, std::uint64_t total) noexcept {
        relay &self = *static_cast<relay *>(context);
        try {
            if (self.to && !self.thrown) {
                self.to(done, total);
            }
        } catch (...) {
            self.thrown = std::current_exception();
        }
    }

    void rethrow() const {
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    }
};

/// Calls a C function that reports progress and has no result.
template <class Function, class Handle>
void call_with_progress(const progress &listener, Function function, Handle handle) {
    relay context{listener, nullptr};
    call(function, handle, relay::report, &context);
    context.rethrow();
}

/// Calls a C function that reports progress, and converts its result.
template <class Result, class Function, class... Arguments>
auto get_with_progress(const progress &listener, Function function, Arguments... arguments) {
    relay context{listener, nullptr};
    auto result = take(get<Result *>(function, arguments..., relay::report, &context));
    context.rethrow();
    return result;
}

/// An everbloom_sink for a std::ostream.
inline int write_stream(void *stream, const void *bytes, std::size_t length) noexcept {
    auto &output = *static_cast<std::ostream *>(stream);
    try {
        output.write(static_cast<const char *>(bytes), static_cast<std::streamsize>(length));
        return output.flush() ? 0 : EIO;
    } catch (...) {
        return EIO;
    }
}

/// An everbloom_source for a std::streambuf. Unlike its stream, that never throws at the end.
inline int read_stream(void *stream, void *buffer, std::size_t capacity,
                       std::size_t *length) noexcept {
    try {
        *length = static_cast<std::size_t>(static_cast<std::streambuf *>(stream)->sgetn(
            static_cast<char *>(buffer), static_cast<std::streamsize>(capacity)));
        return 0;
    } catch (...) {
        return EIO;
    }
}

using std::begin;
using std::end;

template <class Range>
using iterator_of = decltype(begin(std::declval<Range &>()));

template <class Range>
using category_of = typename std::iterator_traits<iterator_of<Range>>::iterator_category;

/// Whether a range's elements stay where they are while its iterator moves on.
template <class Range, class = void>
inline constexpr bool stores_elements = false;

template <class Range>
inline constexpr bool stores_elements<Range, std::void_t<category_of<Range>>> =
    std::conjunction_v<std::is_base_of<std::forward_iterator_tag, category_of<Range>>,
                       std::is_lvalue_reference<decltype(*std::declval<iterator_of<Range> &>())>>;

template <class Range, class = void>
inline constexpr bool has_size = false;

template <class Range>
inline constexpr bool has_size<Range, std::void_t<decltype(std::size(std::declval<Range &>()))>> =
    true;

/// A batch argument in one of the C layouts. It lasts for one call.
class batch {
public:
    batch(packed_keys keys) noexcept : packed_(keys) {}
    batch(std::initializer_list<std::string_view> keys) { point_to(keys); }

    template <class Range, class = iterator_of<Range>>
    batch(Range &&keys) { // NOLINT(bugprone-forwarding-reference-overload): a batch is no range
        static_assert(std::is_convertible_v<decltype(*begin(keys)), std::string_view>,
                      "each element of a batch must convert to std::string_view");
        if constexpr (stores_elements<Range> && has_size<Range>) {
            point_to(keys);
        } else {
            copy(keys);
        }
    }

    batch(const batch &) = delete;
    batch &operator=(const batch &) = delete;

    [[nodiscard]] std::size_t size() const noexcept { return packed_ ? packed_->count : count_; }

    /// Calls whichever form of a C function suits the layout.
    template <class Batch, class Packed, class Handle, class... Outputs>
    everbloom_status pass(Batch batch_form, Packed packed_form, Handle handle,
                          Outputs... outputs) const {
        return packed_ ? packed_form(handle, packed_->bytes.data(), packed_->bytes.size(),
                                     packed_->offsets, packed_->count, outputs...)
                       : batch_form(handle, pointers_.get(), count_, outputs...);
    }

private:
    template <class Range>
    void point_to(Range &keys) {
        // Not a vector, whose zeroing and capacity checks would show beside a 6 ns lookup.
        pointers_.reset(new everbloom_key[static_cast<std::size_t>(std::size(keys))]);
        everbloom_key *next = pointers_.get();
        for (auto &element : keys) {
            const std::string_view key = element;
            *next++ = {key.data(), key.size()};
        }
        count_ = static_cast<std::size_t>(next - pointers_.get());
    }

    template <class Range>
    void copy(Range &keys) {
        offsets_.push_back(0);
        for (auto &&element : keys) {
            const std::string_view key = element;
            bytes_.append(key);
            offsets_.push_back(bytes_.size());
        }
        packed_.emplace(bytes_, offsets_.data(), offsets_.size() - 1);
    }

    std::unique_ptr<everbloom_key[]> pointers_;
    std::size_t count_ = 0;
    std::string bytes_;
    std::vector<std::uint64_t> offsets_;
    std::optional<packed_keys> packed_;
};

template <class Batch, class Packed, class Handle>
answers ask(Batch batch_form, Packed packed_form, Handle handle, const batch &keys) {
    answers answered(keys.size());
    std::size_t applied = 0;
    everbloom_error *failure = nullptr;
    if (keys.pass(batch_form, packed_form, handle, answered.data(), &applied, &failure) !=
        EVERBLOOM_OK) {
        answered.resize(applied);
        fail(failure, applied, std::move(answered));
    }
    return answered;
}

template <class Function, class Handle>
std::string bookmark(Function function, Handle handle) {
    std::array<char, max_bookmark_bytes> buffer{};
    return {buffer.data(), get<std::size_t>(function, handle, buffer.data(), buffer.size())};
}

inline void close_quietly(everbloom_writer *handle) noexcept {
    everbloom_writer_close(handle, nullptr);
}

} // namespace detail

/// A handle that may change a store: the only one, unless each asks for `shared`. The destructor
/// closes it, but only close() can report a failure.
class writer {
public:
    /// Makes a new store. It never replaces anything.
    [[nodiscard]] static writer create(const std::filesystem::path &path, const options &given) {
        return {path, EVERBLOOM_CREATE, given};
    }

    /// Opens a store that exists.
    [[nodiscard]] static writer open(const std::filesystem::path &path, const options &given = {}) {
        return {path, EVERBLOOM_OPEN, given};
    }

    /// Opens the store, or makes it if it is missing and an error rate is given.
    [[nodiscard]] static writer open_or_create(const std::filesystem::path &path,
                                               const options &given) {
        return {path, EVERBLOOM_OPEN_OR_CREATE, given};
    }

    /// Adds a key unless it is present, and says whether it was new.
    [[nodiscard]] bool insert(std::string_view key) const {
        return detail::get<bool>(everbloom_writer_insert, handle_.get(), key.data(), key.size());
    }

    /// Inserts each key, and says which were new.
    [[nodiscard]] answers insert_batch(const detail::batch &keys) const {
        return detail::ask(everbloom_writer_insert_batch, everbloom_writer_insert_packed,
                           handle_.get(), keys);
    }

    /// Adds a key without looking for it first. A repeated key uses up capacity.
    void append(std::string_view key) const {
        detail::call(everbloom_writer_append, handle_.get(), key.data(), key.size());
    }

    /// Appends each key.
    void append_batch(const detail::batch &keys) const {
        std::size_t applied = 0;
        everbloom_error *failure = nullptr;
        if (keys.pass(everbloom_writer_append_batch, everbloom_writer_append_packed, handle_.get(),
                      &applied, &failure) != EVERBLOOM_OK) {
            detail::fail(failure, applied);
        }
    }

    /// Says whether a key is probably present. If not, it was certainly never added.
    [[nodiscard]] bool contains(std::string_view key) const {
        return detail::get<bool>(everbloom_writer_contains, handle_.get(), key.data(), key.size());
    }

    /// Says which keys are probably present.
    [[nodiscard]] answers contains_batch(const detail::batch &keys) const {
        return detail::ask(everbloom_writer_contains_batch, everbloom_writer_contains_packed,
                           handle_.get(), keys);
    }

    /// Says which keys are absent and the first of their kind in the batch. It changes nothing.
    [[nodiscard]] answers preview(const detail::batch &keys) const {
        return detail::ask(everbloom_writer_preview_batch, everbloom_writer_preview_packed,
                           handle_.get(), keys);
    }

    /// Makes every key that was added before this call survive a power loss.
    void sync() const { detail::call(everbloom_writer_sync, handle_.get()); }

    /// Syncs, and then stores up to max_bookmark_bytes of your own.
    void sync_with_bookmark(std::string_view bytes) const {
        detail::call(everbloom_writer_sync_with_bookmark, handle_.get(), bytes.data(),
                     bytes.size());
    }

    /// The last bookmark, which is empty if there is none.
    [[nodiscard]] std::string bookmark() const {
        return detail::bookmark(everbloom_writer_bookmark, handle_.get());
    }

    /// Moves the time of a window that has `event_time` forward. An earlier time changes nothing.
    /// One that is over a year and over ten windows ahead is refused, unless it is `confirmed`.
    template <class Duration>
    void advance_time(std::chrono::time_point<std::chrono::system_clock, Duration> time,
                      bool confirmed = false) const {
        const auto since = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
        detail::call(everbloom_writer_advance_time, handle_.get(), since.count(), confirmed);
    }

    /// Changes the size cap, in bytes. no_max_size removes it.
    void set_max_size(std::uint64_t bytes) const {
        detail::call(everbloom_writer_set_max_size, handle_.get(), bytes);
    }

    /// Describes the store as it is now.
    [[nodiscard]] everbloom::stats stats() const {
        return detail::take(detail::get<everbloom_stats *>(everbloom_writer_stats, handle_.get()));
    }

    /// Says what this writer has done since it was opened. It never waits for another call.
    [[nodiscard]] everbloom::counters counters() const {
        return detail::take(
            detail::get<everbloom_counters *>(everbloom_writer_counters, handle_.get()));
    }

    /// Reads and checks every sub-filter, so that the first lookups do not each wait for the disk.
    void preload(const progress &listener = {}) const {
        detail::call_with_progress(listener, everbloom_writer_preload, handle_.get());
    }

    /// Syncs and releases the store. The handle is closed even if this throws, and closing it again
    /// does nothing.
    void close() { detail::call(everbloom_writer_close, handle_.release()); }

    /// The C handle, which this object still owns; null once closed.
    [[nodiscard]] const everbloom_writer *native_handle() const noexcept { return handle_.get(); }

private:
    writer(const std::filesystem::path &path, everbloom_open_mode mode, const options &given) {
        const auto c_options = detail::to_c(given);
        handle_.reset(detail::get<everbloom_writer *>(everbloom_writer_open, detail::c_path(path),
                                                      mode, &c_options));
    }

    detail::owned<everbloom_writer, detail::close_quietly> handle_;
};

/// A read-only handle, which follows a live writer and keeps working after fork().
class reader {
public:
    /// Opens a store that exists.
    [[nodiscard]] static reader open(const std::filesystem::path &path) {
        return reader(detail::get<everbloom_reader *>(everbloom_reader_open, detail::c_path(path)));
    }

    /// As writer::contains().
    [[nodiscard]] bool contains(std::string_view key) const {
        return detail::get<bool>(everbloom_reader_contains, handle_.get(), key.data(), key.size());
    }

    /// As writer::contains_batch().
    [[nodiscard]] answers contains_batch(const detail::batch &keys) const {
        return detail::ask(everbloom_reader_contains_batch, everbloom_reader_contains_packed,
                           handle_.get(), keys);
    }

    /// As writer::preview().
    [[nodiscard]] answers preview(const detail::batch &keys) const {
        return detail::ask(everbloom_reader_preview_batch, everbloom_reader_preview_packed,
                           handle_.get(), keys);
    }

    /// Says whether the path now names another store. If so, open it again.
    [[nodiscard]] bool is_replaced() const {
        return detail::get<bool>(everbloom_reader_is_replaced, handle_.get());
    }

    /// As writer::bookmark().
    [[nodiscard]] std::string bookmark() const {
        return detail::bookmark(everbloom_reader_bookmark, handle_.get());
    }

    /// As writer::stats().
    [[nodiscard]] everbloom::stats stats() const {
        return detail::take(detail::get<everbloom_stats *>(everbloom_reader_stats, handle_.get()));
    }

    /// As writer::preload().
    void preload(const progress &listener = {}) const {
        detail::call_with_progress(listener, everbloom_reader_preload, handle_.get());
    }

    /// Lets go of the store's files before the destructor would.
    void close() noexcept { handle_.reset(); }

    /// The C handle, which this object still owns; null once closed.
    [[nodiscard]] const everbloom_reader *native_handle() const noexcept { return handle_.get(); }

private:
    explicit reader(everbloom_reader *handle) noexcept : handle_(handle) {}

    detail::owned<everbloom_reader, everbloom_reader_close> handle_;
};

/// Collects keys, and then makes a store that is sized for exactly those. Destroying it before
/// finish() leaves nothing behind.
class builder {
public:
    /// `given` must have an error rate. A capacity leaves room for that many keys in all.
    builder(const std::filesystem::path &destination, const options &given,
            const ship_options &ship = {}) {
        const auto c_options = detail::to_c(given);
        const auto c_ship = detail::to_c(ship);
        handle_.reset(detail::get<everbloom_builder *>(
            everbloom_builder_new, detail::c_path(destination), &c_options, &c_ship));
    }

    /// Adds a key. Repeats take no room in the store.
    void add(std::string_view key) {
        detail::call(everbloom_builder_add, handle_.get(), key.data(), key.size());
    }

    /// Adds each key.
    void add_batch(const detail::batch &keys) {
        everbloom_error *failure = nullptr;
        if (keys.pass(everbloom_builder_add_batch, everbloom_builder_add_packed, handle_.get(),
                      &failure) != EVERBLOOM_OK) {
            detail::fail(failure);
        }
    }

    /// Lets finish() make a store with no keys.
    void allow_empty() { detail::call(everbloom_builder_allow_empty, handle_.get()); }

    /// Sets the new store's bookmark.
    void set_bookmark(std::string_view bytes) {
        detail::call(everbloom_builder_set_bookmark, handle_.get(), bytes.data(), bytes.size());
    }

    /// Makes the store, which appears whole or not at all. The builder is spent even if this
    /// throws.
    stats finish(const progress &listener = {}) {
        return detail::get_with_progress<everbloom_stats>(listener, everbloom_builder_finish,
                                                          handle_.release());
    }

private:
    detail::owned<everbloom_builder, everbloom_builder_free> handle_;
};

/// Describes the store that these options would make once it holds `keys` keys.
[[nodiscard]] inline plan_report plan(const options &given, std::uint64_t keys) {
    const auto c_options = detail::to_c(given);
    everbloom_stats *planned = nullptr;
    const auto single = detail::get<std::uint64_t>(everbloom_plan, &c_options, keys, &planned);
    return {detail::take(planned), single};
}

/// Checks every byte of a store. Damage is in the result; it throws only if it could not look.
[[nodiscard]] inline verification verify(const std::filesystem::path &path,
                                         const progress &listener = {}) {
    return detail::get_with_progress<everbloom_verification>(listener, everbloom_verify,
                                                             detail::c_path(path));
}

/// Repairs a store without ever losing a key.
inline repair_report repair(const std::filesystem::path &path, const repair_options &given = {},
                            const progress &listener = {}) {
    const auto c_options = detail::to_c(given);
    return detail::get_with_progress<everbloom_repair_report>(listener, everbloom_repair,
                                                              detail::c_path(path), &c_options);
}

/// Makes a closed, verified copy of a store, also beside a live writer.
inline stats snapshot(const std::filesystem::path &path, const std::filesystem::path &destination,
                      const ship_options &ship = {}, const progress &listener = {}) {
    const auto c_ship = detail::to_c(ship);
    return detail::get_with_progress<everbloom_stats>(
        listener, everbloom_snapshot, detail::c_path(path), detail::c_path(destination), &c_ship);
}

/// Writes a verified snapshot of a store as a plain tar, also beside a live writer.
inline stats export_store(const std::filesystem::path &path, const std::filesystem::path &file,
                          const ship_options &ship = {}, const progress &listener = {}) {
    const auto c_ship = detail::to_c(ship);
    return detail::get_with_progress<everbloom_stats>(
        listener, everbloom_export, detail::c_path(path), detail::c_path(file), &c_ship);
}

/// The same, to a stream. If that fails, the error is EVERBLOOM_IO.
inline stats export_store(const std::filesystem::path &path, std::ostream &output,
                          const progress &listener = {}) {
    return detail::get_with_progress<everbloom_stats>(
        listener, everbloom_export_to, detail::c_path(path), detail::write_stream, &output);
}

/// Makes a store from what export_store() wrote, after checking every byte.
inline stats import_store(const std::filesystem::path &file,
                          const std::filesystem::path &destination, const ship_options &ship = {},
                          const progress &listener = {}) {
    const auto c_ship = detail::to_c(ship);
    return detail::get_with_progress<everbloom_stats>(
        listener, everbloom_import, detail::c_path(file), detail::c_path(destination), &c_ship);
}

/// The same, from a stream, which is read to its end.
inline stats import_store(std::istream &input, const std::filesystem::path &destination,
                          const ship_options &ship = {}, const progress &listener = {}) {
    if (!input) {
        throw error(EVERBLOOM_IO, "the archive's stream has failed, or was never opened");
    }
    const auto c_ship = detail::to_c(ship);
    return detail::get_with_progress<everbloom_stats>(listener, everbloom_import_from,
                                                      detail::read_stream, input.rdbuf(),
                                                      detail::c_path(destination), &c_ship);
}

/// Makes an empty store that can be merged with the one at `model`.
inline stats create_like(const std::filesystem::path &model,
                         const std::filesystem::path &destination, const ship_options &ship = {}) {
    const auto c_ship = detail::to_c(ship);
    return detail::take(detail::get<everbloom_stats *>(everbloom_create_like, detail::c_path(model),
                                                       detail::c_path(destination), &c_ship));
}

/// Makes a store that has every key of the stores at `parts`.
inline stats merge(const std::vector<std::filesystem::path> &parts,
                   const std::filesystem::path &destination, const ship_options &ship = {},
                   const progress &listener = {}) {
    std::vector<const char *> c_parts(parts.size());
    std::transform(parts.begin(), parts.end(), c_parts.begin(), detail::c_path);
    const auto c_ship = detail::to_c(ship);
    return detail::get_with_progress<everbloom_stats>(listener, everbloom_merge, c_parts.data(),
                                                      c_parts.size(), detail::c_path(destination),
                                                      &c_ship);
}

/// Call this from a progress listener, to stop the call that it reports on. That call then throws
/// EVERBLOOM_CANCELLED, having changed nothing and left nothing behind.
inline void cancel() {
    detail::call(everbloom_cancel);
}

/// The library's version.
[[nodiscard]] inline std::string_view version() noexcept {
    return everbloom_version();
}

/// The name of the probe kernel that new handles use.
[[nodiscard]] inline std::string_view kernel() {
    return detail::get<const char *>(everbloom_kernel);
}

} // namespace everbloom

#endif // EVERBLOOM_HPP
