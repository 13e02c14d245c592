/* What a service uses: the log's option, the counters and preload. It also checks what the header
 * says of the writer's thread, signals, descriptors and fork(). */

#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { SMALL_LOG = 32768 };

static uint64_t log_bytes(const everbloom_writer *writer) {
    everbloom_stats *stats = NULL;
    OK(everbloom_writer_stats(writer, &stats, &error));
    const uint64_t bytes = stats->log_bytes;
    everbloom_stats_free(stats);
    return bytes;
}

/* The size of the log that frequent syncs start under these options. */
static uint64_t log_bytes_with(const char *path, everbloom_options options) {
    everbloom_writer *writer = create_store(path, options);
    sync_often(writer);
    const uint64_t bytes = log_bytes(writer);
    OK(everbloom_writer_close(writer, &error));
    return bytes;
}

static void the_option_limits_the_log(void) {
    everbloom_options options = strict_options(10000);
    const uint64_t by_default = log_bytes_with("default", options);
    CHECK(by_default > 7 << 20 && by_default <= 8 << 20);

    options.max_log_size = SMALL_LOG;
    const uint64_t small = log_bytes_with("small", options);
    CHECK(small > 0 && small <= SMALL_LOG);

    /* A program that was built against 0.1 has other data where the new field is. */
    options.size = offsetof(everbloom_options, max_log_size);
    CHECK(options.size == 72 && log_bytes_with("old", options) == by_default);

    options = strict_options(10000);
    options.given = EVERBLOOM_GIVEN_MAX_LOG_SIZE;
    CHECK(log_bytes_with("off", options) == 0);

    everbloom_writer *writer = NULL;
    options.max_log_size = SMALL_LOG - 1;
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "32768",
          everbloom_writer_open("tiny", EVERBLOOM_CREATE, &options, &writer, &error));
}

static void counters_and_statistics(void) {
    everbloom_options options = strict_options(1000);
    options.max_log_size = SMALL_LOG;
    everbloom_writer *writer = create_store("counted", options);
    sync_often(writer);
    const everbloom_key keys[5] = {{"a", 1}, {"b", 1}, {"c", 1}, {"a", 1}, {"b", 1}};
    uint8_t answers[5];
    OK(everbloom_writer_insert_batch(writer, keys, 2, answers, NULL, &error));
    OK(everbloom_writer_sync(writer, &error));
    OK(everbloom_writer_insert_batch(writer, keys + 2, 3, answers, NULL, &error));

    everbloom_counters *counters = NULL;
    OK(everbloom_writer_counters(writer, &counters, &error));
    CHECK(counters->size == sizeof *counters);
    CHECK(counters->keys_offered == 13 && counters->keys_new == 11);
    CHECK(counters->keys_unsynced == 1 && counters->keys_pending == 3);
    CHECK(counters->syncs == 9 && counters->sync_nanoseconds > 0 && counters->bytes_flushed > 0);
    CHECK(counters->checkpoints == 0 && counters->growths == 0);
    everbloom_counters_free(counters);

    everbloom_reader *reader = NULL;
    everbloom_stats *stats = NULL;
    OK(everbloom_reader_open("counted", &reader, &error));
    OK(everbloom_reader_stats(reader, &stats, &error));
    CHECK(EVERBLOOM_HAS(everbloom_stats, stats, log_bytes));
    CHECK(stats->keys == 11 && stats->pending_keys == 3 && stats->log_bytes == log_bytes(writer));
    everbloom_stats_free(stats);
    everbloom_reader_close(reader);

    for (int key = 0; key < 2900; key++) {
        OK(everbloom_writer_append(writer, &key, sizeof key, &error));
    }
    /* A new size cap empties the log, so no checkpoint is still running afterwards. */
    OK(everbloom_writer_set_max_size(writer, 1 << 30, &error));
    OK(everbloom_writer_counters(writer, &counters, &error));
    OK(everbloom_writer_close(writer, &error));
    CHECK(counters->checkpoints > 0 && counters->growths == 1 && counters->keys_pending == 0);
    everbloom_counters_free(counters);

    FAILS(EVERBLOOM_INVALID_ARGUMENT, "writer", everbloom_writer_counters(NULL, &counters, &error));
    CHECK(counters == NULL);
    everbloom_counters_free(NULL);
}

static void note_the_end(void *has_ended, uint64_t done, uint64_t total) {
    *(bool *)has_ended = total > 0 && done == total;
}

static void cancel(void *context, uint64_t done, uint64_t total) {
    (void)context, (void)done, (void)total;
    OK(everbloom_cancel(&error));
}

static void preloading(void) {
    everbloom_writer *writer = create_store("preloaded", strict_options(10));
    everbloom_reader *reader = NULL;
    bool has_ended[2] = {false, false};
    OK(everbloom_reader_open("preloaded", &reader, &error));
    FAILS(EVERBLOOM_CANCELLED, "", everbloom_writer_preload(writer, cancel, NULL, &error));
    FAILS(EVERBLOOM_CANCELLED, "", everbloom_reader_preload(reader, cancel, NULL, &error));
    OK(everbloom_writer_preload(writer, note_the_end, &has_ended[0], &error));
    OK(everbloom_reader_preload(reader, note_the_end, &has_ended[1], &error));
    CHECK(has_ended[0] && has_ended[1]);
    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));

    damage_last_page("preloaded/0000.filter");
    OK(everbloom_reader_open("preloaded", &reader, &error));
    FAILS(EVERBLOOM_DAMAGED, "0000.filter", everbloom_reader_preload(reader, NULL, NULL, &error));
    everbloom_reader_close(reader);
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "reader", everbloom_reader_preload(NULL, NULL, NULL, &error));
}

static int count_entries(const char *path) {
    DIR *directory = opendir(path);
    CHECK(directory != NULL);
    int count = 0;
    while (readdir(directory) != NULL) {
        count++;
    }
    CHECK(closedir(directory) == 0);
    return count;
}

static int descriptors_kept_on_exec(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++) {
        count += fcntl(descriptor, F_GETFD) == 0;
    }
    return count;
}

static void a_logging_writer_is_a_good_guest(void) {
    const int threads = count_entries("/proc/self/task");
    const int descriptors = count_entries("/proc/self/fd");
    const int kept_on_exec = descriptors_kept_on_exec();
    everbloom_writer *writer = create_store("guest", strict_options(1000));
    everbloom_reader *reader = NULL;
    bool present = false;
    sync_often(writer);
    OK(everbloom_writer_append(writer, "pending", 7, &error));
    OK(everbloom_reader_open("guest", &reader, &error));
    OK(everbloom_reader_contains(reader, "pending", 7, &present, &error));
    CHECK(present && count_entries("/proc/self/task") == threads + 1);
    CHECK(descriptors_kept_on_exec() == kept_on_exec);

    /* If the writer's thread took this signal, the process would die of it. */
    sigset_t signals;
    int taken = 0;
    CHECK(sigemptyset(&signals) == 0 && sigaddset(&signals, SIGUSR1) == 0);
    CHECK(pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
    CHECK(sigwait(&signals, &taken) == 0 && taken == SIGUSR1);

    const pid_t child = fork();
    if (child == 0) {
        FAILS(EVERBLOOM_FORKED, "", everbloom_writer_append(writer, "child", 5, &error));
        everbloom_writer_close(writer, NULL);
        OK(everbloom_reader_contains(reader, "pending", 7, &present, &error));
        _exit(!present);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(everbloom_writer_append(writer, "later", 5, &error));
    OK(everbloom_reader_contains(reader, "later", 5, &present, &error));
    CHECK(present && log_bytes(writer) > 0);

    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
    CHECK(count_entries("/proc/self/fd") == descriptors);
    /* A thread that has been joined stays listed for a moment. The alarm ends a wait in vain. */
    alarm(120);
    while (count_entries("/proc/self/task") != threads) {
    }
    alarm(0);
}

int main(void) {
    a_logging_writer_is_a_good_guest();
    the_option_limits_the_log();
    counters_and_statistics();
    preloading();
    puts("passed");
    return 0;
}
