/* Counts the library's allocations. Link it statically, with --wrap for the functions below. */

#include "check.h"

/* The writer's own thread has a count of its own. */
static __thread size_t allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker fixes these names. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size) {
    allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    allocations++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    allocations++;
    return __real_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void use_keys(const everbloom_writer *writer, const everbloom_reader *reader, int from,
                     int to) {
    for (int key = from; key < to; key++) {
        bool answer = false;
        OK(everbloom_reader_contains(reader, &key, sizeof key, &answer, &error));
        OK(everbloom_writer_insert(writer, &key, sizeof key, &answer, &error));
        OK(everbloom_writer_append(writer, &key, sizeof key, &error));
        OK(everbloom_writer_contains(writer, &key, sizeof key, &answer, &error));
        CHECK(answer);
    }
}

int main(void) {
    everbloom_writer *writer = create_store("store", strict_options(10000));
    everbloom_reader *reader = NULL;
    OK(everbloom_reader_open("store", &reader, &error));
    use_keys(writer, reader, 0, 1000);
    CHECK(allocations > 0);

    allocations = 0;
    use_keys(writer, reader, 1000, 2000);
    CHECK(allocations == 0);

    sync_often(writer);
    use_keys(writer, reader, 2000, 2001);
    allocations = 0;
    use_keys(writer, reader, 2001, 3000);
    CHECK(allocations == 0);

    everbloom_reader_close(reader);
    OK(everbloom_writer_close(writer, &error));
    puts("passed");
    return 0;
}
