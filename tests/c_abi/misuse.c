/* Null pointers, bad modes, bad offsets and bad options: each gives a status that names the cause,
 * changes nothing, and leaves no answer that reads "absent". */

#include "check.h"

#define INVALID(words, call) FAILS(EVERBLOOM_INVALID_ARGUMENT, words, call)

static everbloom_writer *writer;
static everbloom_reader *reader;
static everbloom_builder *builder;

static const everbloom_key good_keys[2] = {{"a", 1}, {"b", 1}};
static const uint64_t good_offsets[3] = {0, 1, 2};

/* Runs a batch call of two keys that must fail, with `answers` and `applied` as its outputs. */
#define UNANSWERED(value, words, call)                                                             \
    do {                                                                                           \
        uint8_t answers[2] = {!(value), 0xff};                                                     \
        size_t applied = 99;                                                                       \
        INVALID(words, call);                                                                      \
        CHECK(applied == 0 && all_are(answers, 2, value));                                         \
    } while (0)

/* Gives the same bad arguments to every call that takes a batch in this form. */
#define ALL_REFUSE(words, form, w, r, b, ...)                                                      \
    do {                                                                                           \
        size_t appended = 99;                                                                      \
        UNANSWERED(0, words,                                                                       \
                   everbloom_writer_insert_##form(w, __VA_ARGS__, 2, answers, &applied, &error));  \
        UNANSWERED(                                                                                \
            1, words,                                                                              \
            everbloom_writer_contains_##form(w, __VA_ARGS__, 2, answers, &applied, &error));       \
        UNANSWERED(0, words,                                                                       \
                   everbloom_writer_preview_##form(w, __VA_ARGS__, 2, answers, &applied, &error)); \
        UNANSWERED(                                                                                \
            1, words,                                                                              \
            everbloom_reader_contains_##form(r, __VA_ARGS__, 2, answers, &applied, &error));       \
        UNANSWERED(0, words,                                                                       \
                   everbloom_reader_preview_##form(r, __VA_ARGS__, 2, answers, &applied, &error)); \
        INVALID(words, everbloom_writer_append_##form(w, __VA_ARGS__, 2, &appended, &error));      \
        INVALID(words, everbloom_builder_add_##form(b, __VA_ARGS__, 2, &error));                   \
        CHECK(appended == 0);                                                                      \
    } while (0)

static void refuse_pointers(const char *words, const everbloom_key *keys) {
    ALL_REFUSE(words, batch, writer, reader, builder, keys);
}

static void refuse_packed(const char *words, const char *bytes, size_t length,
                          const void *offsets) {
    ALL_REFUSE(words, packed, writer, reader, builder, bytes, length, offsets);
}

static void bad_batches(void) {
    const uint64_t top = 1ULL << 63;
    uint8_t answer = 0;

    ALL_REFUSE("is NULL", batch, NULL, NULL, NULL, good_keys);
    ALL_REFUSE("is NULL", packed, NULL, NULL, NULL, "ab", 2, good_offsets);

    refuse_pointers("`keys` is NULL", NULL);
    refuse_pointers("keys[1]: `data` is NULL", (everbloom_key[]){{"a", 1}, {NULL, 1}});
    refuse_pointers("keys[1]: `data` has the impossible",
                    (everbloom_key[]){{"a", 1}, {"b", SIZE_MAX}});

    refuse_packed("`bytes` is NULL", NULL, 2, good_offsets);
    refuse_packed("`bytes` has the impossible", "ab", SIZE_MAX, good_offsets);
    refuse_packed("`offsets` is NULL", "ab", 2, NULL);
    refuse_packed("`offsets` is not aligned", "ab", 2, (const char *)good_offsets + 1);
    refuse_packed("offsets[2] is 2, but", "ab", 1, good_offsets);
    refuse_packed("offsets[1] is less", "ab", 2, (uint64_t[]){1, 0, 2});
    refuse_packed("offsets[2] is less", "ab", 2, (uint64_t[]){0, 3, 2});
    refuse_packed("offsets[2] is less", "ab", 2, (uint64_t[]){0, top + 1, 0});
    refuse_packed("offsets[1] is less", "ab", 2, (uint64_t[]){UINT64_MAX, 0, 1});
    refuse_packed("offsets[2] is 4294967298", "ab", 2, (uint64_t[]){0, 1, (1ULL << 32) + 2});
    refuse_packed("offsets[2] is 9223372036854775808", "ab", 2, (uint64_t[]){top, top, top});

    INVALID("`answers` is NULL",
            everbloom_writer_insert_batch(writer, good_keys, 2, NULL, NULL, &error));
    INVALID("impossible",
            everbloom_writer_insert_batch(writer, good_keys, SIZE_MAX, &answer, NULL, &error));
    INVALID("impossible",
            everbloom_writer_append_batch(writer, good_keys, SIZE_MAX / 8, NULL, &error));
    INVALID("impossible",
            everbloom_writer_append_packed(writer, "ab", 2, good_offsets, SIZE_MAX, NULL, &error));
}

static void refuse_key(const char *words, const everbloom_writer *w, const everbloom_reader *r,
                       everbloom_builder *b, const char *key, size_t length) {
    bool is_new = true;
    bool in_writer = false;
    bool in_reader = false;
    INVALID(words, everbloom_writer_insert(w, key, length, &is_new, &error));
    INVALID(words, everbloom_writer_contains(w, key, length, &in_writer, &error));
    INVALID(words, everbloom_reader_contains(r, key, length, &in_reader, &error));
    CHECK(!is_new && in_writer && in_reader);
    INVALID(words, everbloom_writer_append(w, key, length, &error));
    INVALID(words, everbloom_builder_add(b, key, length, &error));
    INVALID(words, everbloom_writer_sync_with_bookmark(w, key, length, &error));
    INVALID(words, everbloom_builder_set_bookmark(b, key, length, &error));
}

static void null_handles(void) {
    everbloom_stats stale;
    everbloom_stats *stats = &stale;
    size_t length = 99;
    bool replaced = false;

    INVALID("`writer`", everbloom_writer_sync(NULL, &error));
    INVALID("`writer`", everbloom_writer_set_max_size(NULL, 1, &error));
    INVALID("`writer`", everbloom_writer_bookmark(NULL, NULL, 0, &length, &error));
    INVALID("`writer`", everbloom_writer_stats(NULL, &stats, &error));
    CHECK(stats == NULL && length == 0);
    INVALID("`reader`", everbloom_reader_bookmark(NULL, NULL, 0, &length, &error));
    INVALID("`reader`", everbloom_reader_stats(NULL, &stats, &error));
    INVALID("`reader`", everbloom_reader_is_replaced(NULL, &replaced, &error));
    INVALID("`builder`", everbloom_builder_allow_empty(NULL, &error));
    INVALID("`builder`", everbloom_builder_finish(NULL, NULL, NULL, &stats, &error));
    CHECK(everbloom_writer_sync(NULL, NULL) == EVERBLOOM_INVALID_ARGUMENT);

    OK(everbloom_writer_close(NULL, &error));
    everbloom_reader_close(NULL);
    everbloom_builder_free(NULL);
    everbloom_stats_free(NULL);
    everbloom_verification_free(NULL);
    everbloom_repair_report_free(NULL);
    CHECK(everbloom_error_status(NULL) == EVERBLOOM_INVALID_ARGUMENT);
    CHECK(everbloom_error_errno(NULL) == 0);
}

static void null_outputs(void) {
    everbloom_options options = strict_options(0);
    size_t length = 0;

    INVALID("`writer`", everbloom_writer_open("new", EVERBLOOM_CREATE, &options, NULL, &error));
    INVALID("`reader`", everbloom_reader_open("store", NULL, &error));
    INVALID("`builder`", everbloom_builder_new("new", &options, NULL, NULL, &error));
    INVALID("`is_new`", everbloom_writer_insert(writer, "a", 1, NULL, &error));
    INVALID("`present`", everbloom_writer_contains(writer, "a", 1, NULL, &error));
    INVALID("`present`", everbloom_reader_contains(reader, "a", 1, NULL, &error));
    INVALID("`replaced`", everbloom_reader_is_replaced(reader, NULL, &error));
    INVALID("`buffer`", everbloom_writer_bookmark(writer, NULL, 8, &length, &error));
    INVALID("`length`", everbloom_reader_bookmark(reader, NULL, 0, NULL, &error));
    INVALID("`stats`", everbloom_writer_stats(writer, NULL, &error));
    INVALID("`stats`", everbloom_reader_stats(reader, NULL, &error));
    INVALID("`stats`", everbloom_plan(&options, 1, NULL, NULL, &error));
    INVALID("`verification`", everbloom_verify("store", NULL, NULL, NULL, &error));
    INVALID("`report`", everbloom_repair("store", NULL, NULL, NULL, NULL, &error));
    INVALID("`name`", everbloom_kernel(NULL, &error));
}

static void null_paths(void) {
    everbloom_options options = strict_options(0);
    everbloom_writer *no_writer = writer;
    everbloom_reader *no_reader = reader;
    everbloom_builder *no_builder = builder;
    everbloom_verification *found = NULL;
    everbloom_repair_report *report = NULL;

    INVALID("`path`", everbloom_writer_open(NULL, EVERBLOOM_OPEN, NULL, &no_writer, &error));
    INVALID("`path`", everbloom_reader_open(NULL, &no_reader, &error));
    INVALID("`destination`", everbloom_builder_new(NULL, &options, NULL, &no_builder, &error));
    CHECK(no_writer == NULL && no_reader == NULL && no_builder == NULL);
    INVALID("`path`", everbloom_verify(NULL, NULL, NULL, &found, &error));
    INVALID("`path`", everbloom_repair(NULL, NULL, NULL, NULL, &report, &error));
    INVALID("`path`", everbloom_snapshot(NULL, "new", NULL, NULL, NULL, NULL, &error));
    INVALID("`destination`", everbloom_snapshot("store", NULL, NULL, NULL, NULL, NULL, &error));
}

static void refuse_create(const char *words, everbloom_open_mode mode, everbloom_options options) {
    everbloom_writer *made = NULL;
    INVALID(words, everbloom_writer_open("new", mode, &options, &made, &error));
}

static void bad_modes_and_options(void) {
    everbloom_options options = strict_options(0);
    everbloom_ship_options ship = {0};
    everbloom_repair_options repair = {0};
    everbloom_repair_report *report = NULL;

    refuse_create("`mode` is 0", 0, options);
    refuse_create("`mode` is 4", 4, options);
    refuse_create("`mode` is 4294967295", UINT32_MAX, options);

    options.given = 1ULL << 63;
    refuse_create("does not know", EVERBLOOM_CREATE, options);
    options.given = 0;
    options.error_rate = strtod("NAN", NULL);
    refuse_create("error rate", EVERBLOOM_CREATE, options);
    options.size = sizeof options - 1;
    refuse_create("EVERBLOOM_OPTIONS_INIT", EVERBLOOM_CREATE, options);
    options.size = 64; /* Shorter than in any release. */
    refuse_create("EVERBLOOM_OPTIONS_INIT", EVERBLOOM_CREATE, options);
    options.size = UINT32_MAX - 7;
    refuse_create("EVERBLOOM_OPTIONS_INIT", EVERBLOOM_CREATE, options);
    INVALID("EVERBLOOM_SHIP_OPTIONS_INIT",
            everbloom_snapshot("store", "new", &ship, NULL, NULL, NULL, &error));
    INVALID("EVERBLOOM_REPAIR_OPTIONS_INIT",
            everbloom_repair("store", &repair, NULL, NULL, &report, &error));
}

static void each_status_has_its_own_message(void) {
    for (everbloom_status status = EVERBLOOM_OK; status <= EVERBLOOM_PANIC; status++) {
        for (everbloom_status other = -1; other < status; other++) {
            CHECK(strcmp(everbloom_status_message(status), everbloom_status_message(other)) != 0);
        }
    }
    CHECK(strcmp(everbloom_status_message(INT32_MAX), "unknown status") == 0);
}

int main(void) {
    everbloom_options options = strict_options(0);
    everbloom_reader *unmade = NULL;
    everbloom_stats *stats = NULL;

    writer = create_store("store", strict_options(10));
    OK(everbloom_reader_open("store", &reader, &error));
    OK(everbloom_builder_new("built", &options, NULL, &builder, &error));

    bad_batches();
    refuse_key("is NULL", NULL, NULL, NULL, "a", 1);
    refuse_key("is NULL, but its length is 1", writer, reader, builder, NULL, 1);
    refuse_key("impossible length", writer, reader, builder, "a", SIZE_MAX);
    null_handles();
    null_outputs();
    null_paths();
    bad_modes_and_options();
    each_status_has_its_own_message();

    OK(everbloom_writer_stats(writer, &stats, &error));
    CHECK(stats->keys == 0);
    FAILS(EVERBLOOM_NOT_FOUND, "", everbloom_reader_open("new", &unmade, &error));
    FAILS(EVERBLOOM_EMPTY_INPUT, "", everbloom_builder_finish(builder, NULL, NULL, NULL, &error));
    everbloom_stats_free(stats);
    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
    puts("passed");
    return 0;
}
