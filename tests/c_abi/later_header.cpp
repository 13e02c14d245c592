// With LATER_HEADER, each struct in the C header has a field that the library does not know.

#include <everbloom.hpp>

#include "check.h"

int main() try {
    everbloom::options options;
    options.error_rate = 0.01;
    options.capacity = 1;
    const everbloom::stats stats = everbloom::plan(options, 3).stats;
    CHECK(stats.sub_filters.size() == 2);
    const auto next = stats.next.value_or(everbloom::sub_filter_stats{});
    for (const auto &part : {stats.sub_filters[0], stats.sub_filters[1], next}) {
        CHECK(part.capacity > 0 && EVERBLOOM_HAS(everbloom_sub_filter_stats, &part, filled_pages));
#ifdef LATER_HEADER
        CHECK(!EVERBLOOM_HAS(everbloom_sub_filter_stats, &part, later));
        CHECK(part.later[0] == 0 && part.later[1] == 0);
#endif
    }
    puts("passed");
} catch (const std::exception &failure) {
    check_at(false, failure.what(), __FILE__, __LINE__);
}
