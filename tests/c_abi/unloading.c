/* Usage: unloading LIBRARY KEY_LENGTH
 *
 * A thread loads the library, adds a key, unloads the library and exits. The library is the one
 * from versions.rs, in which the key's length chooses what else happens. */

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Declares `name` as a pointer to the library's everbloom_`name`. */
#define FIND(name)                                                                                 \
    __typeof__(everbloom_##name) *name; /* NOLINT(bugprone-macro-parentheses) */                   \
    CHECK((*(void **)&(name) = dlsym(library, "everbloom_" #name)) != NULL)

static void *use_and_unload(void *context) {
    static const char key[1000];
    char **arguments = (char **)context;
    const size_t length = strtoul(arguments[2], NULL, 10);
    const everbloom_options options = strict_options(10);
    everbloom_writer *writer = NULL;
    void *library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library != NULL);
    FIND(writer_open);
    FIND(writer_append);
    FIND(writer_close);

    CHECK(writer_open("store", EVERBLOOM_OPEN_OR_CREATE, &options, &writer, NULL) == EVERBLOOM_OK);
    CHECK(writer_append(writer, key, length, NULL) ==
          (length == 666 ? EVERBLOOM_PANIC : EVERBLOOM_OK));
    CHECK(writer_close(writer, NULL) == EVERBLOOM_OK);
    CHECK(dlclose(library) == 0);
    return NULL;
}

/* The writer's thread runs the library's code, so that must still be there when the thread ends. */
static void unload_under_a_logging_writer(const char *path) {
    const everbloom_options options = strict_options(10);
    everbloom_writer *writer = NULL;
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    FIND(writer_open);
    FIND(writer_append);
    FIND(writer_sync);
    FIND(writer_close);

    CHECK(writer_open("logging", EVERBLOOM_OPEN_OR_CREATE, &options, &writer, NULL) ==
          EVERBLOOM_OK);
    for (int key = 0; key < 8; key++) {
        CHECK(writer_append(writer, &key, sizeof key, NULL) == EVERBLOOM_OK);
        CHECK(writer_sync(writer, NULL) == EVERBLOOM_OK);
    }
    CHECK(access("logging/PENDING", F_OK) == 0 && dlclose(library) == 0);
    CHECK(writer_close(writer, NULL) == EVERBLOOM_OK);
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use_and_unload, (void *)arguments) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }

    unload_under_a_logging_writer(arguments[1]);

    /* A writer registers handlers for fork(). */
    int status = -1;
    const pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    puts("passed");
    return 0;
}
