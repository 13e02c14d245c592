/* A store that ignores case. */

#include "check.h"

int main(void) {
    everbloom_options options = strict_options(0);
    options.ignore_case = 1;
    everbloom_builder *builder = NULL;
    everbloom_stats *stats = NULL;
    OK(everbloom_builder_new("list", &options, NULL, &builder, &error));
    OK(everbloom_builder_add(builder, "DA39", 4, &error));
    OK(everbloom_builder_add(builder, "Da39", 4, &error));
    OK(everbloom_builder_finish(builder, NULL, NULL, &stats, &error));
    CHECK(stats->ignore_case == 1 && stats->keys == 1);
    everbloom_stats_free(stats);

    everbloom_writer *writer = NULL;
    bool answer = false;
    OK(everbloom_writer_open("list", EVERBLOOM_OPEN, NULL, &writer, &error));
    OK(everbloom_writer_contains(writer, "da39", 4, &answer, &error));
    CHECK(answer);
    OK(everbloom_writer_close(writer, &error));

    options.ignore_case = 0;
    options.given = EVERBLOOM_GIVEN_IGNORE_CASE;
    FAILS(EVERBLOOM_MISMATCH, "ignore case",
          everbloom_writer_open("list", EVERBLOOM_OPEN, &options, &writer, &error));
    puts("passed");
    return 0;
}
