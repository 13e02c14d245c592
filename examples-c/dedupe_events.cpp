// Copies the first event with each id from one log to another, and resumes where it stopped.
//
//     dedupe_events STORE INPUT OUTPUT
//
// An event is a line: an id, then optionally a tab and anything else. Each batch is previewed, its
// new events are made durable, and only then are the ids inserted and synced, with the input offset
// as the bookmark. So a kill or a power loss may repeat events of one batch, but loses none.
//
// This is the pattern for a service: preload at the start, sync after every batch however small,
// and report the counters. The writer notices the frequent syncs, and makes them cheap with a log.
//
// Build: c++ -std=c++17 dedupe_events.cpp $(pkg-config --cflags --libs everbloom) -o dedupe_events

#include <everbloom.hpp>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <unistd.h>

namespace {

constexpr std::size_t batch_events = 4096;
constexpr std::chrono::seconds report_period{10};

void require(bool went_well, const std::string &what) {
    if (!went_well) {
        throw std::system_error(errno, std::generic_category(), what);
    }
}

// An open file or directory.
class file {
public:
    file(const std::string &path, int flags)
        : path_(path), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
        require(descriptor_ >= 0, path_);
    }
    file(const file &) = delete;
    file &operator=(const file &) = delete;
    ~file() { ::close(descriptor_); }

    void write(std::string_view bytes) const {
        while (!bytes.empty()) {
            const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
            require(written >= 0, path_);
            bytes.remove_prefix(static_cast<std::size_t>(written));
        }
    }

    void sync() const { require(::fsync(descriptor_) == 0, path_); }

    // A crash can leave half a line. Its id was not inserted, so the event will come again.
    void drop_unfinished_line() const {
        off_t end = ::lseek(descriptor_, 0, SEEK_END);
        for (char last = 0; end > 0; --end) {
            require(::pread(descriptor_, &last, 1, end - 1) == 1, path_);
            if (last == '\n') {
                break;
            }
        }
        require(::ftruncate(descriptor_, end) == 0, path_);
    }

private:
    std::string path_;
    int descriptor_;
};

// Leaves a last line that has no newline for the next run: it may still be being written.
std::vector<std::string> read_batch(std::istream &input) {
    std::vector<std::string> events;
    for (std::string line; events.size() < batch_events && getline(input, line) && !input.eof();) {
        events.push_back(line);
    }
    require(!input.bad(), "reading the input");
    return events;
}

// A service would give these to its monitoring. Any thread may read them, even during a sync.
void report(const everbloom::counters &counters) {
    std::cout << "events=" << counters.keys_offered << " new=" << counters.keys_new
              << " pending=" << counters.keys_pending << " syncs=" << counters.syncs
              << " sync_seconds=" << std::chrono::duration<double>(counters.sync_time).count()
              << " bytes_flushed=" << counters.bytes_flushed << '\n'
              << std::flush;
}

void dedupe(const std::string &store, const std::string &input_path,
            const std::string &output_path) {
    std::ifstream input(input_path, std::ios::binary);
    require(input.is_open(), input_path);

    everbloom::options options;
    options.error_rate = 1e-12; // A false positive drops an event, so ask for next to none.
    auto seen = everbloom::writer::open_or_create(store, options);
    seen.preload();

    const file output(output_path, O_RDWR | O_CREAT | O_APPEND);
    file(std::filesystem::absolute(output_path).parent_path(), O_RDONLY).sync();
    output.drop_unfinished_line();

    const std::string bookmark = seen.bookmark();
    std::uintmax_t offset = bookmark.empty() ? 0 : std::stoull(bookmark);
    if (offset > std::filesystem::file_size(input_path)) {
        throw std::runtime_error(input_path + " is shorter than it was in the last run");
    }
    input.seekg(static_cast<std::streamoff>(offset));

    auto last_report = std::chrono::steady_clock::now();
    for (auto events = read_batch(input); !events.empty(); events = read_batch(input)) {
        std::vector<std::string_view> ids;
        for (const std::string_view event : events) {
            ids.push_back(event.substr(0, event.find('\t')));
            offset += event.size() + 1;
        }

        const everbloom::answers is_new = seen.preview(ids);
        std::string fresh;
        for (std::size_t i = 0; i < events.size(); ++i) {
            if (is_new[i]) {
                fresh.append(events[i]).push_back('\n');
            }
        }
        output.write(fresh);
        output.sync();

        static_cast<void>(seen.insert_batch(ids)); // The preview has given these answers.
        seen.sync_with_bookmark(std::to_string(offset));

        if (const auto now = std::chrono::steady_clock::now(); now - last_report >= report_period) {
            report(seen.counters());
            last_report = now;
        }
    }
    report(seen.counters());
    seen.close();
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 4) {
        std::cerr << "usage: dedupe_events STORE INPUT OUTPUT\n";
        return 2;
    }
    try {
        dedupe(argv[1], argv[2], argv[3]);
    } catch (const std::exception &failure) {
        std::cerr << failure.what() << '\n';
        return 2;
    }
}
