/*
 * A visited set that survives restarts.
 *
 *     visited STORE < urls            prints the lines that no run has seen, and remembers them
 *     visited --count STORE < urls    counts the lines that are in a store, and changes nothing
 *
 * Build: cc visited.c $(pkg-config --cflags --libs everbloom) -o visited
 */

#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <string.h>

enum { BATCH_KEYS = 4096 };

static void visit_new_lines(const char *path) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    everbloom_writer *visited = NULL;
    struct line line = {NULL, 0, 0};

    /* At most one new line in a billion is taken for an old one, however many there are. */
    options.error_rate = 1e-9;
    TRY(everbloom_writer_open(path, EVERBLOOM_OPEN_OR_CREATE, &options, &visited, &error));

    while (read_line(stdin, &line)) {
        bool seen = true;
        TRY(everbloom_writer_contains(visited, line.text, line.length, &seen, &error));
        if (seen || line.length == 0) {
            continue;
        }
        /* Do the work first and record it after. A kill in between then repeats one visit, where
         * the other order would lose it. The key is known to be absent, so append will do. */
        fwrite(line.text, 1, line.length, stdout);
        putchar('\n');
        require(fflush(stdout) == 0 && !ferror(stdout), "standard output");
        TRY(everbloom_writer_append(visited, line.text, line.length, &error));
    }
    require(!ferror(stdin), "standard input");

    free(line.text);
    TRY(everbloom_writer_close(visited, &error));
}

/* Batches are several times faster than one key a call. */
static void count_known_lines(const char *path) {
    static struct line lines[BATCH_KEYS];
    static everbloom_key keys[BATCH_KEYS];
    static uint8_t present[BATCH_KEYS];
    everbloom_reader *visited = NULL;
    size_t total = 0;
    size_t found = 0;
    size_t count = 0;

    TRY(everbloom_reader_open(path, &visited, &error));
    do {
        count = 0;
        while (count < BATCH_KEYS && read_line(stdin, &lines[count])) {
            keys[count].data = lines[count].text;
            keys[count].length = lines[count].length;
            count += keys[count].length > 0;
        }
        TRY(everbloom_reader_contains_batch(visited, keys, count, present, NULL, &error));
        for (size_t i = 0; i < count; i++) {
            found += present[i];
        }
        total += count;
    } while (count == BATCH_KEYS);
    require(!ferror(stdin), "standard input");

    printf("found %zu of %zu lines\n", found, total);
    require(fflush(stdout) == 0, "standard output");
    for (size_t i = 0; i < BATCH_KEYS; i++) {
        free(lines[i].text);
    }
    everbloom_reader_close(visited);
}

int main(int argc, char **argv) {
    if (argc == 2 && argv[1][0] != '-') {
        visit_new_lines(argv[1]);
    } else if (argc == 3 && strcmp(argv[1], "--count") == 0) {
        count_known_lines(argv[2]);
    } else {
        fputs("usage: visited [--count] STORE < LINES\n", stderr);
        return 2;
    }
    return 0;
}
