/*
 * Pre-forked workers with one set of the lines that they have seen, and no server. Each worker
 * reads one file, and prints the lines that no worker has seen before, in this run or an earlier
 * one. Any of them may be killed, and the others go on.
 *
 *     shared_workers STORE FILE...
 *
 * A worker prints a line after it has inserted it, so no line is printed twice, and a worker that
 * is killed in between loses that one line.
 *
 * Build: cc shared_workers.c $(pkg-config --cflags --libs everbloom) -o shared_workers
 */

#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <sys/wait.h>
#include <unistd.h>

static void work(const char *store, FILE *input) {
    everbloom_options options = EVERBLOOM_OPTIONS_INIT;
    everbloom_writer *seen = NULL;
    struct line line = {NULL, 0, 0};

    /* A writer does not survive fork(), so each worker opens its own. The first makes the store. */
    options.error_rate = 1e-9;
    options.shared = 1;
    options.turn_wait_ms = 30000; /* Give up if a stopped worker holds this one up for so long. */
    TRY(everbloom_writer_open(store, EVERBLOOM_OPEN_OR_CREATE, &options, &seen, &error));

    while (read_line(input, &line)) {
        bool is_new = false;
        TRY(everbloom_writer_insert(seen, line.text, line.length, &is_new, &error));
        if (is_new) {
            /* One write for each line keeps the workers' lines apart. */
            const size_t length = line.length + 1;
            line.text[line.length] = '\n';
            require(write(STDOUT_FILENO, line.text, length) == (ssize_t)length, "write");
        }
    }
    require(!ferror(input), "read");
    free(line.text);

    /* This makes the worker's keys durable. The last one out also closes the store. */
    TRY(everbloom_writer_close(seen, &error));
}

int main(int argc, char **argv) {
    int failures = 0;

    if (argc < 3) {
        fputs("usage: shared_workers STORE FILE...\n", stderr);
        return 2;
    }
    for (int i = 2; i < argc; i++) {
        const pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            FILE *input = fopen(argv[i], "r");
            require(input != NULL, argv[i]);
            work(argv[1], input);
            return fclose(input) == 0 ? 0 : 2;
        }
    }
    for (int i = 2; i < argc; i++) {
        int status = 0;
        require(wait(&status) > 0, "wait");
        failures += status != 0;
    }
    return failures == 0 ? 0 : 1;
}
