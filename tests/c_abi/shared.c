/* The options of shared writers, and what the header says of them. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

#include <fcntl.h>
#include <unistd.h>

#include "check.h"

static everbloom_options shared_options(void) {
    everbloom_options options = strict_options(100);
    options.shared = 1;
    return options;
}

static bool is_new(const everbloom_writer *writer, const char *key) {
    bool answer = false;
    OK(everbloom_writer_insert(writer, key, strlen(key), &answer, &error));
    return answer;
}

static void they_share_the_keys_and_one_bookmark(void) {
    const everbloom_options options = shared_options();
    everbloom_writer *first = create_store("both", options);
    everbloom_writer *second = NULL;
    OK(everbloom_writer_open("both", EVERBLOOM_OPEN, &options, &second, &error));
    CHECK(is_new(first, "a") && !is_new(second, "a") && is_new(second, "b") && !is_new(first, "b"));

    char bookmark[EVERBLOOM_MAX_BOOKMARK_BYTES];
    size_t length = 0;
    OK(everbloom_writer_sync_with_bookmark(first, "first", 5, &error));
    OK(everbloom_writer_sync_with_bookmark(second, "second", 6, &error));
    OK(everbloom_writer_bookmark(first, bookmark, sizeof bookmark, &length, &error));
    CHECK(length == 6 && memcmp(bookmark, "second", 6) == 0);

    everbloom_writer *alone = NULL;
    OK(everbloom_writer_close(first, &error));
    FAILS(EVERBLOOM_LOCKED, "shared",
          everbloom_writer_open("both", EVERBLOOM_OPEN, NULL, &alone, &error));
    OK(everbloom_writer_close(second, &error));
    OK(everbloom_writer_open("both", EVERBLOOM_OPEN, NULL, &alone, &error));
    CHECK(!is_new(alone, "a") && !is_new(alone, "b"));
    OK(everbloom_writer_close(alone, &error));
}

static void the_log_cannot_be_turned_off(void) {
    everbloom_options options = shared_options();
    everbloom_writer *writer = NULL;
    options.given = EVERBLOOM_GIVEN_MAX_LOG_SIZE;
    FAILS(EVERBLOOM_INVALID_ARGUMENT, "cannot be turned off",
          everbloom_writer_open("off", EVERBLOOM_CREATE, &options, &writer, &error));
}

static void turn_wait_bounds_a_wait_and_defaults_to_wait(void) {
    everbloom_options options = shared_options();
    everbloom_writer *first = create_store("held", options);
    everbloom_writer *second = NULL;

    /* This is the lock that a writer has if it is stopped while it opens the store. */
    const int roster = open("held/.everbloom-tmp-writers", O_RDWR | O_CLOEXEC);
    struct flock door = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
    CHECK(fcntl(roster, F_OFD_SETLK, &door) == 0);

    options.wait_ms = 7;
    FAILS(EVERBLOOM_LOCKED, "held this one up for 7ms",
          everbloom_writer_open("held", EVERBLOOM_OPEN, &options, &second, &error));
    options.turn_wait_ms = 3;
    FAILS(EVERBLOOM_LOCKED, "held this one up for 3ms",
          everbloom_writer_open("held", EVERBLOOM_OPEN, &options, &second, &error));
    CHECK(close(roster) == 0);
    OK(everbloom_writer_close(first, &error));
}

int main(void) {
    they_share_the_keys_and_one_bookmark();
    the_log_cannot_be_turned_off();
    turn_wait_bounds_a_wait_and_defaults_to_wait();
    puts("passed");
}
