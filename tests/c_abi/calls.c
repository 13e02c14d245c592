/* Each call, used as the header describes: arguments, options and results get through intact. */

#define _POSIX_C_SOURCE 200809L

#include "check.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The same five keys in both layouts, with a repeat, an empty key and a NUL. The packed ones begin
 * and end inside their buffer. */
enum { COUNT = 5 };
static const everbloom_key keys[COUNT] = {{"ab", 2}, {NULL, 0}, {"ab", 2}, {"ab\0", 3}, {"c", 1}};
static const char bytes[] = "--ababab\0c--";
static const uint64_t offsets[COUNT + 1] = {2, 4, 4, 6, 9, 10};

/* Runs a batch call on those keys in one layout, and expects these answers. */
#define ANSWERS(expected, function, handle, packed)                                                \
    do {                                                                                           \
        uint8_t answers[COUNT] = {0xff, 2, 0x80, 0, 1};                                            \
        size_t applied = 99;                                                                       \
        OK((packed) ? function##_packed(handle, bytes, sizeof bytes, offsets, COUNT, answers,      \
                                        &applied, &error)                                          \
                    : function##_batch(handle, keys, COUNT, answers, &applied, &error));           \
        CHECK(applied == COUNT && memcmp(answers, expected, COUNT) == 0);                          \
    } while (0)

static everbloom_reader *open_reader(const char *path) {
    everbloom_reader *reader = NULL;
    OK(everbloom_reader_open(path, &reader, &error));
    return reader;
}

static bool has(const everbloom_reader *reader, const char *key) {
    bool present = false;
    OK(everbloom_reader_contains(reader, key, strlen(key), &present, &error));
    return present;
}

static void single_keys(void) {
    const char *path = "not UTF-8 \xff";
    everbloom_writer *writer = create_store(path, strict_options(10));
    everbloom_reader *reader = open_reader(path);
    bool answer = true;

    OK(everbloom_writer_contains(writer, "a", 1, &answer, &error));
    CHECK(!answer && !has(reader, "a"));
    OK(everbloom_writer_insert(writer, "a", 1, &answer, &error));
    CHECK(answer && has(reader, "a") && !has(reader, "a "));
    OK(everbloom_writer_insert(writer, "a", 1, &answer, &error));
    CHECK(!answer);
    OK(everbloom_writer_append(writer, NULL, 0, &error));
    OK(everbloom_writer_contains(writer, "", 0, &answer, &error));
    CHECK(answer && access(path, F_OK) == 0);

    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
}

static void batches(const char *path, bool packed) {
    everbloom_writer *writer = create_store(path, strict_options(2));
    everbloom_reader *reader = open_reader(path);
    everbloom_stats *stats = NULL;
    size_t appended = 0;

    OK(everbloom_writer_append(writer, "c", 1, &error));
    ANSWERS("\0\0\0\0\1", everbloom_writer_contains, writer, packed);
    ANSWERS("\0\0\0\0\1", everbloom_reader_contains, reader, packed);
    ANSWERS("\1\1\0\1\0", everbloom_writer_preview, writer, packed);
    ANSWERS("\1\1\0\1\0", everbloom_reader_preview, reader, packed);
    ANSWERS("\1\1\0\1\0", everbloom_writer_insert, writer, packed);
    ANSWERS("\1\1\1\1\1", everbloom_reader_contains, reader, !packed);

    OK(packed ? everbloom_writer_append_packed(writer, bytes, 10, offsets, COUNT, &appended, &error)
              : everbloom_writer_append_batch(writer, keys, COUNT, &appended, &error));
    OK(everbloom_reader_stats(reader, &stats, &error));
    CHECK(appended == COUNT && stats->keys == 4 + COUNT);
    OK(packed ? everbloom_writer_insert_packed(writer, NULL, 0, NULL, 0, NULL, NULL, &error)
              : everbloom_writer_insert_batch(writer, NULL, 0, NULL, NULL, &error));

    everbloom_stats_free(stats);
    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
}

static void a_failed_batch_answers_its_first_keys(void) {
    everbloom_options options = strict_options(2);
    options.no_growth = 1;
    everbloom_writer *writer = create_store("full", options);
    uint8_t answers[COUNT] = {9, 9, 9, 9, 9};
    size_t applied = 0;

    FAILS(EVERBLOOM_FULL, "full",
          everbloom_writer_insert_batch(writer, keys, COUNT, answers, &applied, &error));
    CHECK(applied == 3 && memcmp(answers, "\1\1\0\0\0", COUNT) == 0);
    FAILS(EVERBLOOM_FULL, "full",
          everbloom_writer_append_batch(writer, keys, COUNT, &applied, &error));
    CHECK(applied == 0);
    OK(everbloom_writer_close(writer, &error));
}

static void options_and_statistics(void) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    everbloom_stats *stats = NULL;
    everbloom_stats *planned = NULL;
    uint64_t single_filter_bytes = 0;

    options.error_rate = 0.1;
    options.capacity = 4;
    options.growth = 3;
    options.tightening = 0.5;
    options.max_size = 1ULL << 40;
    options.seed = UINT64_MAX;
    everbloom_writer *writer = create_store("stats", options);
    OK(everbloom_writer_append_batch(writer, keys, COUNT, NULL, &error));
    OK(everbloom_writer_stats(writer, &stats, &error));
    OK(everbloom_writer_close(writer, &error));

    CHECK(stats->size == sizeof *stats && !all_are(stats->id, sizeof stats->id, 0));
    CHECK(stats->error_rate == 0.1 && stats->capacity == 4 && stats->growth == 3);
    CHECK(stats->tightening == 0.5 && stats->max_size == 1ULL << 40 && stats->seed == UINT64_MAX);
    CHECK(!stats->no_growth && !stats->closed && stats->keys == 5 && stats->sub_filter_count == 2);
    CHECK(stats->compound_error_rate > 0.0737 && stats->compound_error_rate < 0.0738);
    CHECK(stats->current_error_rate > 0 && stats->current_error_rate < 0.07);
    const everbloom_sub_filter_stats *tail = stats->sub_filters[1];
    CHECK(tail->capacity == 12 && tail->target == 0.025 && tail->keys == 1);
    CHECK(tail->bits == 32768 && tail->bits_set_per_key == 8 && tail->bytes == 12288);
    CHECK(tail->filled_pages == 0 && stats->next->capacity == 36);

    OK(everbloom_plan(&options, 5, &planned, &single_filter_bytes, &error));
    CHECK(planned->bytes == stats->bytes && planned->sub_filter_count == 2);
    CHECK(single_filter_bytes > 0 && single_filter_bytes < planned->bytes);
    everbloom_stats_free(planned);
    everbloom_stats_free(stats);

    options = strict_options(4);
    options.no_growth = 1;
    FAILS(EVERBLOOM_FULL, "", everbloom_plan(&options, 5, &planned, NULL, &error));
    CHECK(planned == NULL);
    OK(everbloom_plan(&options, 4, &planned, NULL, &error));
    CHECK(planned->no_growth && planned->next == NULL);
    everbloom_stats_free(planned);
}

static uint64_t max_size_of(const everbloom_writer *writer) {
    everbloom_stats *stats = NULL;
    OK(everbloom_writer_stats(writer, &stats, &error));
    uint64_t max_size = stats->max_size;
    everbloom_stats_free(stats);
    return max_size;
}

static void zero_is_a_value_only_when_given(void) {
    everbloom_options options = strict_options(10);
    everbloom_options reopening = EVERBLOOM_OPTIONS_INIT;
    everbloom_writer *writer = NULL;

    options.seed = 7;
    options.no_growth = 1;
    options.max_size = 1000000;
    OK(everbloom_writer_close(create_store("given", options), &error));

    reopening.given = EVERBLOOM_GIVEN_SEED;
    FAILS(EVERBLOOM_MISMATCH, "seed",
          everbloom_writer_open("given", EVERBLOOM_OPEN, &reopening, &writer, &error));
    reopening.given = EVERBLOOM_GIVEN_NO_GROWTH;
    FAILS(EVERBLOOM_MISMATCH, "growth",
          everbloom_writer_open("given", EVERBLOOM_OPEN, &reopening, &writer, &error));
    options.capacity = 0;
    options.given = EVERBLOOM_GIVEN_CAPACITY;
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "capacity",
          everbloom_writer_open("none", EVERBLOOM_CREATE, &options, &writer, &error));

    reopening.given = 0;
    OK(everbloom_writer_open("given", EVERBLOOM_OPEN, &reopening, &writer, &error));
    CHECK(max_size_of(writer) == 1000000);
    OK(everbloom_writer_set_max_size(writer, 2000000, &error));
    CHECK(max_size_of(writer) == 2000000);
    OK(everbloom_writer_close(writer, &error));

    reopening.max_size = EVERBLOOM_NO_MAX_SIZE;
    OK(everbloom_writer_open("given", EVERBLOOM_OPEN_OR_CREATE, &reopening, &writer, &error));
    CHECK(max_size_of(writer) == EVERBLOOM_NO_MAX_SIZE);
    OK(everbloom_writer_close(writer, &error));
}

static void failures_have_their_own_status(void) {
    everbloom_options options = strict_options(10);
    everbloom_writer *writer = create_store("taken", options);
    everbloom_writer *second = writer;
    everbloom_reader *reader = NULL;
    everbloom_error *detail = NULL;
    char long_name[1000] = {0};

    FAILS(EVERBLOOM_LOCKED, "taken",
          everbloom_writer_open("taken", EVERBLOOM_OPEN, NULL, &second, &error));
    CHECK(second == NULL);
    OK(everbloom_writer_close(writer, &error));
    FAILS(EVERBLOOM_ALREADY_EXISTS, "taken",
          everbloom_writer_open("taken", EVERBLOOM_CREATE, &options, &second, &error));
    FAILS(EVERBLOOM_NOT_FOUND, "typo",
          everbloom_writer_open("typo", EVERBLOOM_OPEN, &options, &second, &error));
    FAILS(EVERBLOOM_NOT_FOUND, "typo",
          everbloom_writer_open("typo", EVERBLOOM_OPEN_OR_CREATE, NULL, &second, &error));
    FAILS(EVERBLOOM_NOT_A_STORE, "", everbloom_reader_open(".", &reader, &error));

    memset(long_name, 'x', sizeof long_name - 1);
    CHECK(everbloom_reader_open(long_name, &reader, &detail) == EVERBLOOM_IO);
    CHECK(everbloom_error_errno(detail) == ENAMETOOLONG);
    everbloom_error_free(detail);
}

static void *close_soon(void *writer) {
    struct timespec pause = {0, 50000000};
    nanosleep(&pause, NULL);
    OK(everbloom_writer_close(writer, &error));
    return NULL;
}

static void a_second_writer_can_wait(void) {
    everbloom_options options = strict_options(10);
    everbloom_writer *second = NULL;
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, close_soon, create_store("wait", options)) == 0);
    options.wait_ms = UINT32_MAX;
    OK(everbloom_writer_open("wait", EVERBLOOM_OPEN, &options, &second, &error));
    CHECK(pthread_join(thread, NULL) == 0);
    OK(everbloom_writer_close(second, &error));
}

static void a_child_cannot_use_the_writer(void) {
    everbloom_writer *writer = create_store("fork", strict_options(10));
    bool is_new = true;
    int status = 1;

    if (fork() == 0) {
        FAILS(EVERBLOOM_FORKED, "", everbloom_writer_insert(writer, "a", 1, &is_new, &error));
        everbloom_writer_close(writer, NULL);
        _exit(is_new);
    }
    CHECK(wait(&status) > 0 && status == 0);
    OK(everbloom_writer_insert(writer, "a", 1, &is_new, &error));
    CHECK(is_new);
    OK(everbloom_writer_close(writer, &error));
}

static void bookmarks(void) {
    static char large[EVERBLOOM_MAX_BOOKMARK_BYTES + 1];
    everbloom_writer *writer = create_store("bookmark", strict_options(10));
    everbloom_reader *reader = open_reader("bookmark");
    char buffer[4] = "xxx";
    size_t length = 99;

    OK(everbloom_writer_bookmark(writer, NULL, 0, &length, &error));
    CHECK(length == 0);
    OK(everbloom_writer_sync_with_bookmark(writer, "a\0b", 3, &error));
    OK(everbloom_writer_sync(writer, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "3 bytes",
          everbloom_writer_bookmark(writer, buffer, 2, &length, &error));
    CHECK(length == 3 && strcmp(buffer, "xxx") == 0);
    OK(everbloom_reader_bookmark(reader, buffer, 3, &length, &error));
    CHECK(length == 3 && memcmp(buffer, "a\0b", 4) == 0);

    FAILS(EVERBLOOM_INVALID_ARGUMENT, "bookmark",
          everbloom_writer_sync_with_bookmark(writer, large, sizeof large, &error));
    OK(everbloom_writer_sync_with_bookmark(writer, large, sizeof large - 1, &error));
    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
}

static void note_finish(void *finished, uint64_t done, uint64_t total) {
    CHECK(done <= total);
    *(bool *)finished = done == total && total > 0;
}

static void verify_and_repair(void) {
    everbloom_repair_options options = EVERBLOOM_REPAIR_OPTIONS_INIT;
    everbloom_verification *found = NULL;
    everbloom_repair_report *report = NULL;
    uint8_t answers[COUNT] = {0};
    bool finished = false;
    bool present = false;

    OK(everbloom_writer_close(create_store("hurt", strict_options(10)), &error));
    OK(everbloom_verify("hurt", note_finish, &finished, &found, &error));
    CHECK(finished && found->damage_count == 0 && found->bytes >= 12288);
    everbloom_verification_free(found);

    damage_last_page("hurt/0000.filter");
    everbloom_reader *reader = open_reader("hurt");
    FAILS(EVERBLOOM_DAMAGED, "0000.filter",
          everbloom_reader_contains(reader, "a", 1, &present, &error));
    FAILS(EVERBLOOM_DAMAGED, "0000.filter",
          everbloom_reader_contains_batch(reader, keys, COUNT, answers, NULL, &error));
    CHECK(present && all_are(answers, COUNT, 1));
    everbloom_reader_close(reader);

    OK(everbloom_verify("hurt", NULL, NULL, &found, &error));
    CHECK(found->damage_count == 1 && strcmp(found->damage[0]->file, "0000.filter") == 0);
    CHECK(found->damage[0]->start == 8192 && found->damage[0]->end == 12288);
    CHECK(strlen(found->damage[0]->problem) > 0);
    everbloom_verification_free(found);

    options.dry_run = 1;
    OK(everbloom_repair("hurt", &options, NULL, NULL, &report, &error));
    CHECK(report->damage_count == 1 && report->damage[0]->end == 12288);
    CHECK(report->filled_pages == 1 && report->exceeds_promised_rate);
    CHECK(report->promised_error_rate == 1e-12 && report->compound_error_rate > 0.9);
    everbloom_repair_report_free(report);
    FAILS(EVERBLOOM_RATE_NOT_ACCEPTED, "",
          everbloom_repair("hurt", NULL, NULL, NULL, &report, &error));
    CHECK(report == NULL);

    options.dry_run = 0;
    options.accept_rate = 1;
    finished = false;
    OK(everbloom_repair("hurt", &options, note_finish, &finished, &report, &error));
    everbloom_repair_report_free(report);
    reader = open_reader("hurt");
    CHECK(finished && has(reader, "anything"));
    everbloom_reader_close(reader);

    CHECK(unlink("hurt/0000.filter") == 0);
    FAILS(EVERBLOOM_KEYS_LOST, "0000.filter",
          everbloom_repair("hurt", &options, NULL, NULL, &report, &error));
}

static everbloom_builder *start_building(const char *path) {
    everbloom_options options = strict_options(0);
    everbloom_builder *builder = NULL;
    OK(everbloom_builder_new(path, &options, NULL, &builder, &error));
    return builder;
}

static void build_and_snapshot(void) {
    everbloom_ship_options ship = EVERBLOOM_SHIP_OPTIONS_INIT;
    everbloom_stats *stats = NULL;
    bool finished = false;
    bool replaced = true;
    char version[2];
    size_t length = 0;

    CHECK(mkdir("ship", 0777) == 0);
    everbloom_builder_free(start_building("ship/list"));
    FAILS(EVERBLOOM_EMPTY_INPUT, "",
          everbloom_builder_finish(start_building("ship/list"), NULL, NULL, NULL, &error));
    CHECK(rmdir("ship") == 0);

    everbloom_builder *builder = start_building("served");
    OK(everbloom_builder_allow_empty(builder, &error));
    OK(everbloom_builder_finish(builder, NULL, NULL, NULL, &error));
    everbloom_reader *reader = open_reader("served");

    builder = start_building("built");
    OK(everbloom_builder_add(builder, "z", 1, &error));
    OK(everbloom_builder_add_batch(builder, keys, 3, &error));
    OK(everbloom_builder_add_packed(builder, bytes, sizeof bytes, offsets + 2, 3, &error));
    OK(everbloom_builder_set_bookmark(builder, "v2", 2, &error));
    OK(everbloom_builder_finish(builder, note_finish, &finished, &stats, &error));
    CHECK(finished && stats->keys == 5 && stats->closed);
    everbloom_stats_free(stats);

    FAILS(EVERBLOOM_ALREADY_EXISTS, "served",
          everbloom_snapshot("built", "served", &ship, NULL, NULL, NULL, &error));
    OK(everbloom_reader_is_replaced(reader, &replaced, &error));
    CHECK(!replaced);
    ship.replace = 1;
    finished = false;
    OK(everbloom_snapshot("built", "served", &ship, note_finish, &finished, &stats, &error));
    OK(everbloom_reader_is_replaced(reader, &replaced, &error));
    CHECK(finished && replaced && stats->keys == 5 && !has(reader, "z"));
    everbloom_stats_free(stats);
    everbloom_reader_close(reader);

    reader = open_reader("served");
    ANSWERS("\1\1\1\1\1", everbloom_reader_contains, reader, false);
    OK(everbloom_reader_bookmark(reader, version, sizeof version, &length, &error));
    CHECK(has(reader, "z") && length == 2 && memcmp(version, "v2", 2) == 0);
    everbloom_reader_close(reader);
}

static int to_file(void *file, const void *data, size_t length) {
    return fwrite(data, 1, length, file) == length ? 0 : EIO;
}

/* It gives less than it is asked for, as a socket does. */
static int from_file(void *file, void *buffer, size_t capacity, size_t *length) {
    *length = fread(buffer, 1, capacity < 100 ? capacity : 100, file);
    return ferror(file) ? EIO : 0;
}

static int fail_to_write(void *code, const void *data, size_t length) {
    CHECK(data != NULL && length > 0);
    return *(const int *)code;
}

static void export_import_and_merge(void) {
    const char *const parts[] = {"left", "right"};
    everbloom_stats *stats = NULL;
    everbloom_writer *writer = create_store("left", strict_options(100));
    FILE *file = tmpfile();
    int code = ENOSPC;

    OK(everbloom_writer_append(writer, "l", 1, &error));
    OK(everbloom_writer_close(writer, &error));
    OK(everbloom_create_like("left", "right", NULL, NULL, &error));
    OK(everbloom_writer_open("right", EVERBLOOM_OPEN, NULL, &writer, &error));
    OK(everbloom_writer_append(writer, "r", 1, &error));
    OK(everbloom_writer_close(writer, &error));
    OK(everbloom_merge(parts, 2, "both", NULL, NULL, NULL, NULL, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "at least one",
          everbloom_merge(NULL, 0, "none", NULL, NULL, NULL, NULL, &error));

    OK(everbloom_export("both", "both.tar", NULL, NULL, NULL, NULL, &error));
    OK(everbloom_import("both.tar", "by-path", NULL, NULL, NULL, NULL, &error));
    OK(everbloom_export_to("by-path", to_file, file, NULL, NULL, NULL, &error));
    CHECK(fseek(file, 0, SEEK_SET) == 0);
    OK(everbloom_import_from(from_file, file, "by-stream", NULL, NULL, NULL, &stats, &error));
    CHECK(stats->keys == 2);
    everbloom_stats_free(stats);
    everbloom_reader *reader = open_reader("by-stream");
    CHECK(has(reader, "l") && has(reader, "r") && !has(reader, "x"));
    everbloom_reader_close(reader);

    FAILS(EVERBLOOM_NOT_A_STORE, "empty",
          everbloom_import_from(from_file, file, "none", NULL, NULL, NULL, NULL, &error));
    FAILS(EVERBLOOM_NO_SPACE, "write the archive",
          everbloom_export_to("both", fail_to_write, &code, NULL, NULL, NULL, &error));
    code = EINTR;
    FAILS(EVERBLOOM_IO, "interrupted",
          everbloom_export_to("both", fail_to_write, &code, NULL, NULL, NULL, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "`sink`",
          everbloom_export_to("both", NULL, NULL, NULL, NULL, NULL, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "`source`",
          everbloom_import_from(NULL, NULL, "none", NULL, NULL, NULL, NULL, &error));
    CHECK(fclose(file) == 0);
}

int main(void) {
    CHECK(strcmp(everbloom_version(), EVERBLOOM_VERSION) == 0);
    single_keys();
    batches("pointers", false);
    batches("packed", true);
    a_failed_batch_answers_its_first_keys();
    options_and_statistics();
    zero_is_a_value_only_when_given();
    failures_have_their_own_status();
    a_child_cannot_use_the_writer();
    a_second_writer_can_wait();
    bookmarks();
    verify_and_repair();
    build_and_snapshot();
    export_import_and_merge();
    puts("passed");
    return 0;
}
