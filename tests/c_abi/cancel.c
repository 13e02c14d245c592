/* Cancels each long call at each of its reports, and checks that nothing is left behind. */

#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

/* `context` points to the number of reports to let pass. */
static void cancel_later(void *context, uint64_t done, uint64_t total) {
    int *left = context;
    CHECK(done <= total && *left >= 0);
    if ((*left)-- == 0) {
        OK(everbloom_cancel(&error));
    }
}

static everbloom_status build(int *left) {
    const everbloom_options options = strict_options(0);
    everbloom_builder *builder = NULL;
    OK(everbloom_builder_new("out/store", &options, NULL, &builder, &error));
    OK(everbloom_builder_add(builder, "key", 3, &error));
    return everbloom_builder_finish(builder, cancel_later, left, NULL, NULL);
}

static everbloom_status snapshot(int *left) {
    return everbloom_snapshot("sound", "out/store", NULL, cancel_later, left, NULL, NULL);
}

static everbloom_status verify(int *left) {
    everbloom_verification *found = NULL;
    const everbloom_status status = everbloom_verify("sound", cancel_later, left, &found, NULL);
    CHECK((found == NULL) == (status != EVERBLOOM_OK));
    everbloom_verification_free(found);
    return status;
}

static size_t damaged_parts(const char *path) {
    everbloom_verification *found = NULL;
    OK(everbloom_verify(path, NULL, NULL, &found, &error));
    const size_t count = found->damage_count;
    everbloom_verification_free(found);
    return count;
}

static everbloom_status repair(int *left) {
    everbloom_repair_options options = EVERBLOOM_REPAIR_OPTIONS_INIT;
    everbloom_repair_report *report = NULL;
    options.accept_rate = 1;
    const everbloom_status status =
        everbloom_repair("hurt", &options, cancel_later, left, &report, NULL);
    CHECK(damaged_parts("hurt") == (status == EVERBLOOM_OK ? 0U : 1U));
    everbloom_repair_report_free(report);
    return status;
}

static void cancel_at_each_report(everbloom_status (*call)(int *left), const char *finished) {
    for (int reports = 0;; reports++) {
        int left = reports;
        CHECK(mkdir("out", 0777) == 0);
        const everbloom_status status = call(&left);
        if (left >= 0) {
            CHECK(status == EVERBLOOM_OK && reports >= 2);
            break;
        }
        CHECK(status == EVERBLOOM_CANCELLED && rmdir("out") == 0);
    }
    CHECK(rename("out", finished) == 0);
}

/* Makes long calls of its own, around its cancelling if `context` is not NULL. */
static void nest(void *context, uint64_t done, uint64_t total) {
    int left = 0;
    CHECK(done <= total && verify(&left) == EVERBLOOM_CANCELLED);
    if (context != NULL) {
        OK(everbloom_cancel(&error));
    }
    CHECK(damaged_parts("sound") == 0);
}

int main(void) {
    everbloom_verification *found = NULL;
    OK(everbloom_writer_close(create_store("sound", strict_options(200000)), &error));
    OK(everbloom_writer_close(create_store("hurt", strict_options(10)), &error));
    damage_last_page("hurt/0000.filter");

    cancel_at_each_report(build, "after build");
    cancel_at_each_report(snapshot, "after snapshot");
    cancel_at_each_report(verify, "after verify");
    cancel_at_each_report(repair, "after repair");

    FAILS(EVERBLOOM_CANCELLED, "cancelled",
          everbloom_verify("sound", nest, "cancel", &found, &error));
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "progress callback", everbloom_cancel(&error));
    OK(everbloom_verify("sound", nest, NULL, &found, &error));
    everbloom_verification_free(found);
    puts("passed");
    return 0;
}
