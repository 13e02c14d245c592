/* Assertions and fixtures for the C and C++ tests. */

#ifndef CHECK_H
#define CHECK_H

#include <everbloom.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check_at(bool holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
        abort();
    }
}

#define CHECK(...) check_at((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

static inline void check_outcome(everbloom_status status, everbloom_error *error,
                                 everbloom_status expected, const char *words, const char *file,
                                 int line) {
    const char *message = everbloom_error_message(error);
    check_at(status == expected, error ? message : "the call succeeded", file, line);
    check_at(strstr(message, words) != NULL, message, file, line);
    check_at(status == EVERBLOOM_OK ? !error : error && everbloom_error_status(error) == status,
             "the error matches the status", file, line);
    everbloom_error_free(error);
}

/* `call` ends with `&error`. It must give `expected`, and a message that contains `words`. */
#define FAILS(expected, words, call)                                                               \
    do {                                                                                           \
        everbloom_error *error = NULL;                                                             \
        const everbloom_status outcome = (call);                                                   \
        check_outcome(outcome, error, expected, words, __FILE__, __LINE__);                        \
    } while (0)

#define OK(call) FAILS(EVERBLOOM_OK, "", call)

static inline bool all_are(const uint8_t *answers, size_t count, uint8_t value) {
    for (size_t i = 0; i < count; i++) {
        if (answers[i] != value) {
            return false;
        }
    }
    return true;
}

/* A rate at which no test meets a false positive. */
static inline everbloom_options strict_options(uint64_t capacity) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    options.error_rate = 1e-12;
    options.capacity = capacity;
    return options;
}

static inline everbloom_writer *create_store(const char *path, everbloom_options options) {
    everbloom_writer *writer = NULL;
    OK(everbloom_writer_open(path, EVERBLOOM_CREATE, &options, &writer, &error));
    return writer;
}

/* Adds eight keys and syncs after each, which starts a writer's log. */
static inline void sync_often(const everbloom_writer *writer) {
    for (char key[] = "sync 0"; key[5] < '8'; key[5]++) {
        OK(everbloom_writer_append(writer, key, sizeof key, &error));
        OK(everbloom_writer_sync(writer, &error));
    }
}

/* Flips a bit in the last page of a small sub-filter file. */
static inline void damage_last_page(const char *path) {
    FILE *file = fopen(path, "r+b");
    CHECK(file != NULL && fseek(file, -100, SEEK_END) == 0);
    const int byte = fgetc(file);
    CHECK(fseek(file, -100, SEEK_END) == 0 && fputc(byte ^ 1, file) != EOF && fclose(file) == 0);
}

#endif
