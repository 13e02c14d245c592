/* What the C examples share: they stop at the first failure, and read lines as keys. */

#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <everbloom.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

/* Runs a library call whose last argument is `&error`, and exits with its message if it fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        everbloom_error *error = NULL;                                                             \
        if ((call) != EVERBLOOM_OK) {                                                              \
            fprintf(stderr, "%s\n", everbloom_error_message(error));                               \
            everbloom_error_free(error);                                                           \
            exit(2);                                                                               \
        }                                                                                          \
    } while (0)

/* Exits with errno's message unless a system call went well. */
static inline void require(bool went_well, const char *what) {
    if (!went_well) {
        perror(what);
        exit(2);
    }
}

/* Start from {NULL, 0, 0}, and free `text` at the end. */
struct line {
    char *text;
    size_t length;
    size_t allocated;
};

/* Reads a line without its LF or CRLF, as the `everbloom` command does. False at the end. */
static inline bool read_line(FILE *input, struct line *line) {
    ssize_t length = getline(&line->text, &line->allocated, input);
    if (length <= 0) {
        return false;
    }
    if (line->text[length - 1] == '\n') {
        length -= length > 1 && line->text[length - 2] == '\r' ? 2 : 1;
    }
    line->length = (size_t)length;
    return true;
}

#endif
