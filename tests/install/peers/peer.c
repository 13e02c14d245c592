// The C side of ../languages.rs.

#define _POSIX_C_SOURCE 200809L

#include <everbloom.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static everbloom_error *error;

static void require(everbloom_status status) {
    if (status != EVERBLOOM_OK) {
        fprintf(stderr, "%s\n", everbloom_error_message(error));
        exit(1);
    }
}

int main(int argc, char **argv) {
    everbloom_writer *writer = NULL;
    everbloom_reader *reader = NULL;
    if (argc < 3) {
        return 2;
    }
    const bool logs = strcmp(argv[argc - 2], "--max-log-size") == 0;
    if (strcmp(argv[1], "add") == 0) {
        everbloom_options options = EVERBLOOM_OPTIONS_INIT;
        options.error_rate = 1e-12;
        options.capacity = 100;
        options.max_log_size = logs ? strtoull(argv[argc - 1], NULL, 10) : 0;
        require(everbloom_writer_open(argv[2], EVERBLOOM_CREATE, &options, &writer, &error));
    } else {
        require(everbloom_reader_open(argv[2], &reader, &error));
    }

    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;) {
        const size_t key_length = (size_t)length - 1;
        bool answer = false;
        require(writer ? everbloom_writer_insert(writer, line, key_length, &answer, &error)
                       : everbloom_reader_contains(reader, line, key_length, &answer, &error));
        if (logs) {
            require(everbloom_writer_sync(writer, &error));
        }
        if (reader && answer) {
            fwrite(line, 1, (size_t)length, stdout);
            fflush(stdout);
        }
    }
    free(line);
    everbloom_reader_close(reader);
    require(everbloom_writer_close(writer, &error));
    return 0;
}
