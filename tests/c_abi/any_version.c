/* Uses every struct that can grow, and prints how the library's differ in size. With
 * LATER_HEADER it also uses the field that the later header adds to each. */

#include "check.h"

/* Declares options that are followed by bytes which the library must not take for fields. */
#define FENCED(type, name, initial)                                                                \
    struct {                                                                                       \
        type options;                                                                              \
        uint32_t fence[2];                                                                         \
    } name = {initial, {UINT32_MAX, UINT32_MAX}} /* NOLINT(bugprone-macro-parentheses) */

int main(void) {
    FENCED(everbloom_options, store, EVERBLOOM_OPTIONS_INIT);
    FENCED(everbloom_ship_options, ship, EVERBLOOM_SHIP_OPTIONS_INIT);
    FENCED(everbloom_repair_options, repair, EVERBLOOM_REPAIR_OPTIONS_INIT);
    const everbloom_key keys[3] = {{"a", 1}, {"b", 1}, {"c", 1}};
    everbloom_writer *writer = NULL;
    everbloom_counters *counters = NULL;
    everbloom_stats *stats = NULL;
    everbloom_verification *found = NULL;
    everbloom_repair_report *report = NULL;

    store.options.error_rate = 0.01;
    store.options.capacity = 1;
    store.options.given = EVERBLOOM_GIVEN_SEED;
    OK(everbloom_writer_open("store", EVERBLOOM_CREATE, &store.options, &writer, &error));
    OK(everbloom_writer_append_batch(writer, keys, 3, NULL, &error));
    OK(everbloom_writer_counters(writer, &counters, &error));
    CHECK(counters->keys_new == 3);
    OK(everbloom_writer_close(writer, &error));

    OK(everbloom_snapshot("store", "copy", &ship.options, NULL, NULL, &stats, &error));
    CHECK(stats->error_rate == 0.01 && stats->seed == 0 && stats->keys == 3);
    CHECK(stats->sub_filter_count == 2 && stats->sub_filters[1]->capacity == 2);
    CHECK(stats->next->capacity == 4 && EVERBLOOM_HAS(everbloom_stats, stats, next));

    damage_last_page("copy/0000.filter");
    damage_last_page("copy/0001.filter");
    OK(everbloom_verify("copy", NULL, NULL, &found, &error));
    CHECK(found->damage_count == 2 && strcmp(found->damage[1]->file, "0001.filter") == 0);
    repair.options.dry_run = 1;
    OK(everbloom_repair("copy", &repair.options, NULL, NULL, &report, &error));
    CHECK(report->filled_pages == 2 && report->damage[1]->end == 12288);

    printf("the library's results are larger by %d %d %d %d %d %d bytes\n",
           (int)(stats->size - sizeof *stats), (int)(stats->next->size - sizeof *stats->next),
           (int)(found->size - sizeof *found), (int)(report->size - sizeof *report),
           (int)(found->damage[0]->size - sizeof *found->damage[0]),
           (int)(counters->size - sizeof *counters));

#ifdef LATER_HEADER
    CHECK(!EVERBLOOM_HAS(everbloom_stats, stats, later));
    CHECK(!EVERBLOOM_HAS(everbloom_sub_filter_stats, stats->next, later));
    CHECK(!EVERBLOOM_HAS(everbloom_verification, found, later));
    CHECK(!EVERBLOOM_HAS(everbloom_damage, found->damage[0], later));
    CHECK(!EVERBLOOM_HAS(everbloom_repair_report, report, later));
    CHECK(!EVERBLOOM_HAS(everbloom_counters, counters, later));
    everbloom_repair_report *none = NULL;
    store.options.later[1] = ship.options.later[0] = repair.options.later[0] = 1;
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "does not know",
          everbloom_writer_open("store", EVERBLOOM_OPEN, &store.options, &writer, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "does not know",
          everbloom_snapshot("store", "other", &ship.options, NULL, NULL, NULL, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "does not know",
          everbloom_repair("store", &repair.options, NULL, NULL, &none, &error));
#endif

    everbloom_counters_free(counters);
    everbloom_stats_free(stats);
    everbloom_verification_free(found);
    everbloom_repair_report_free(report);
    return 0;
}
