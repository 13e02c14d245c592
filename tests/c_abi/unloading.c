/* Loads the library that its argument names, uses it from a thread, and unloads it before that
 * thread exits. The library is the one with planted bugs; see versions.rs. */

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Declares `name` as a pointer to the library's everbloom_`name`. */
#define FIND(name)                                                                                 \
    __typeof__(everbloom_##name) *name; /* NOLINT(bugprone-macro-parentheses) */                   \
    CHECK((*(void **)&(name) = dlsym(library, "everbloom_" #name)) != NULL)

static void *use_and_unload(void *path) {
    static const char key[667];
    const everbloom_options options = strict_options(10);
    everbloom_writer *writer = NULL;
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    FIND(writer_open);
    FIND(writer_append);
    FIND(writer_close);

    CHECK(writer_open("store", EVERBLOOM_OPEN_OR_CREATE, &options, &writer, NULL) == EVERBLOOM_OK);
    CHECK(writer_append(writer, key, 667, NULL) == EVERBLOOM_OK);
    CHECK(writer_append(writer, key, 666, NULL) == EVERBLOOM_PANIC);
    CHECK(writer_close(writer, NULL) == EVERBLOOM_OK);
    CHECK(dlclose(library) == 0);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use_and_unload, arguments[1]) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }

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
