/* A window's options, its event time and its statistics. */

#include "check.h"

static const int64_t START = 1500000000000;

static bool has(const everbloom_writer *writer, const char *key) {
    bool answer = false;
    OK(everbloom_writer_contains(writer, key, strlen(key), &answer, &error));
    return answer;
}

static void event_time_moves_it(void) {
    everbloom_options options = strict_options(100);
    options.window_ms = 3000;
    options.generations = 3;
    options.event_time = 1;
    everbloom_writer *writer = create_store("events", options);
    OK(everbloom_writer_advance_time(writer, START, 0, &error));
    OK(everbloom_writer_append(writer, "a", 1, &error));
    OK(everbloom_writer_advance_time(writer, START + 3999, 0, &error));
    OK(everbloom_writer_advance_time(writer, INT64_MIN, 0, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "confirm",
          everbloom_writer_advance_time(writer, START * 2, 0, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "out of range",
          everbloom_writer_advance_time(writer, INT64_MAX, 1, &error));
    CHECK(has(writer, "a"));

    everbloom_stats *stats = NULL;
    OK(everbloom_writer_stats(writer, &stats, &error));
    CHECK(stats->window_ms == 3000 && stats->window_keys == 0 && stats->generations == 3);
    CHECK(stats->event_time && !stats->refresh && stats->time == (uint64_t)START + 3999);
    CHECK(stats->live_generation_count == 1);
    const everbloom_generation_stats *only = stats->live_generations[0];
    CHECK(only->number == 0 && only->keys == 1 && only->chain_length == 1);
    CHECK(only->start == (uint64_t)START && only->end == only->start + 1000);
    CHECK(only->expiry == only->start + 4000 && 0 < only->bytes && only->bytes < stats->bytes);
    everbloom_stats_free(stats);

    OK(everbloom_writer_advance_time(writer, START * 2, 1, &error));
    CHECK(!has(writer, "a"));
    OK(everbloom_writer_close(writer, &error));
}

static void keys_move_it(void) {
    everbloom_options options = strict_options(0);
    options.window_keys = 1;
    options.refresh = 1;
    everbloom_writer *writer = create_store("keys", options);
    OK(everbloom_writer_append(writer, "a", 1, &error));
    OK(everbloom_writer_append(writer, "b", 1, &error));
    CHECK(!has(writer, "a") && has(writer, "b"));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "event time",
          everbloom_writer_advance_time(writer, START, 0, &error));
    OK(everbloom_writer_close(writer, &error));

    /* Only its bit says that a flag of 0 was given. */
    options.refresh = 0;
    options.given = EVERBLOOM_GIVEN_REFRESH;
    FAILS(EVERBLOOM_MISMATCH, "refresh",
          everbloom_writer_open("keys", EVERBLOOM_OPEN, &options, &writer, &error));
    options.generations = (1ULL << 32) + 4;
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "generations",
          everbloom_writer_open("many", EVERBLOOM_CREATE, &options, &writer, &error));
}

int main(void) {
    event_time_moves_it();
    keys_move_it();
    puts("passed");
    return 0;
}
