/*
 * One writer with forked readers. The parent inserts order numbers into a new store, and announces
 * each round down a pipe. The children find every key at once, with no sync and no reopening,
 * while the store grows under them.
 *
 *     forked_readers STORE
 *
 * Build: cc forked_readers.c $(pkg-config --cflags --libs everbloom) -o forked_readers
 */

#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <sys/wait.h>
#include <unistd.h>

enum { READERS = 3, ROUNDS = 20, KEYS_PER_ROUND = 1000 };

struct order {
    char key[32];
    size_t length;
};

static struct order order_number(int number) {
    struct order order;
    order.length = (size_t)snprintf(order.key, sizeof order.key, "order-%d", number);
    return order;
}

/* Looks up each key as soon as it is announced. Returns whether all were found. */
static bool follow(const everbloom_reader *orders, int announcements) {
    int inserted = 0;
    int checked = 0;
    int found = 0;
    while (read(announcements, &inserted, sizeof inserted) == sizeof inserted) {
        for (; checked < inserted; checked++) {
            struct order order = order_number(checked);
            bool present = false;
            TRY(everbloom_reader_contains(orders, order.key, order.length, &present, &error));
            found += present;
        }
    }
    printf("a reader found %d of %d keys\n", found, checked);
    return found == checked;
}

static void insert_and_announce(const everbloom_writer *orders, const int *pipes) {
    everbloom_stats *stats = NULL;
    for (int inserted = 0; inserted < ROUNDS * KEYS_PER_ROUND;) {
        for (int i = 0; i < KEYS_PER_ROUND; i++) {
            struct order order = order_number(inserted++);
            bool is_new = false;
            TRY(everbloom_writer_insert(orders, order.key, order.length, &is_new, &error));
        }
        for (int i = 0; i < READERS; i++) {
            require(write(pipes[i], &inserted, sizeof inserted) == sizeof inserted, "write");
        }
    }
    TRY(everbloom_writer_stats(orders, &stats, &error));
    printf("the store grew to %zu sub-filters\n", stats->sub_filter_count);
    everbloom_stats_free(stats);
}

int main(int argc, char **argv) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    everbloom_writer *writer = NULL;
    everbloom_reader *reader = NULL;
    int pipes[READERS];
    int failures = 0;

    if (argc != 2) {
        fputs("usage: forked_readers STORE\n", stderr);
        return 2;
    }
    options.error_rate = 0.001;
    options.capacity = 1000; /* Small, so that there is growth to see. */
    TRY(everbloom_writer_open(argv[1], EVERBLOOM_CREATE, &options, &writer, &error));
    TRY(everbloom_reader_open(argv[1], &reader, &error));

    for (int i = 0; i < READERS; i++) {
        int ends[2];
        require(pipe(ends) == 0, "pipe");
        pipes[i] = ends[1];
        pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            /* A child inherits a working reader. Its writer is disabled, and closing that only
             * frees the memory. */
            everbloom_writer_close(writer, NULL);
            for (int inherited = 0; inherited <= i; inherited++) {
                close(pipes[inherited]);
            }
            bool found_all = follow(reader, ends[0]);
            everbloom_reader_close(reader);
            return found_all ? 0 : 1;
        }
        close(ends[0]);
    }
    everbloom_reader_close(reader);

    insert_and_announce(writer, pipes);
    TRY(everbloom_writer_close(writer, &error));

    for (int i = 0; i < READERS; i++) {
        int status = 0;
        close(pipes[i]);
        require(wait(&status) > 0, "wait");
        failures += status != 0;
    }
    return failures == 0 ? 0 : 1;
}
