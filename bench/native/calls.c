/* Times the C calls. src/interfaces.rs says what the arguments and the printed figures are. */

#define _POSIX_C_SOURCE 200809L

#include <everbloom.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { KEY = 16, BATCH = 16384, CACHED = 256 };

static void check(bool succeeded) {
    if (!succeeded) {
        abort();
    }
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

#define TIME(step, call)                                                                           \
    do {                                                                                           \
        const double start = nanoseconds();                                                        \
        for (size_t at = 0; at < count; at += (step)) {                                            \
            check((call) == EVERBLOOM_OK);                                                         \
        }                                                                                          \
        printf("%f ", (nanoseconds() - start) / (double)count);                                    \
    } while (0)

static everbloom_writer *create(const char *path) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    everbloom_writer *writer = NULL;
    options.error_rate = 0.01;
    check(!everbloom_writer_open(path, EVERBLOOM_CREATE, &options, &writer, NULL));
    return writer;
}

int main(int argc, char **argv) {
    check(argc == 5);
    const size_t count = strtoull(argv[2], NULL, 10);
    char *bytes = malloc(count * KEY);
    uint64_t *offsets = malloc((count + 1) * sizeof *offsets);
    everbloom_key *keys = malloc(count * sizeof *keys);
    check(bytes && offsets && keys && fread(bytes, KEY, count, stdin) == count);
    for (size_t at = 0; at < count; at++) {
        offsets[at] = at * KEY;
        keys[at] = (everbloom_key){bytes + at * KEY, KEY};
    }
    offsets[count] = count * KEY;

    uint8_t answers[BATCH];
    bool answer = false;
    everbloom_reader *reader = NULL;
    check(!everbloom_reader_open(argv[1], &reader, NULL));
    for (int pass = 0; pass < 2; pass++) {
        TIME(BATCH, everbloom_reader_contains_packed(reader, bytes, count * KEY, offsets + at,
                                                     BATCH, answers, NULL, NULL));
    }
    TIME(BATCH, everbloom_reader_contains_batch(reader, keys + at, BATCH, answers, NULL, NULL));
    TIME(1, everbloom_reader_contains(reader, bytes + at * KEY, KEY, &answer, NULL));
    TIME(1, everbloom_reader_contains(reader, bytes + at % CACHED * KEY, KEY, &answer, NULL));
    everbloom_reader_close(reader);

    everbloom_writer *writer = create(argv[3]);
    TIME(BATCH, everbloom_writer_insert_packed(writer, bytes, count * KEY, offsets + at, BATCH,
                                               answers, NULL, NULL));
    check(!everbloom_writer_close(writer, NULL));
    writer = create(argv[4]);
    TIME(1, everbloom_writer_insert(writer, bytes + at * KEY, KEY, &answer, NULL));
    check(!everbloom_writer_close(writer, NULL));
    TIME(1, everbloom_error_errno(NULL));
    free(keys);
    free(offsets);
    free(bytes);
    return 0;
}
