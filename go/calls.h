/* The calls that take keys go through two C functions whose arguments cgo does not have to check or
 * move to the heap. */

#include <everbloom.h>

#define KEY handle, key, length
#define KEYS handle, bytes, length, offsets, count

/* Each operation: its name, its call for one key, and its call for a batch. */
#define OPERATIONS(X)                                                                              \
    X(WRITER_INSERT, everbloom_writer_insert(KEY, &answer, &failure),                              \
      everbloom_writer_insert_packed(KEYS, answers, &applied, &failure))                           \
    X(WRITER_APPEND, everbloom_writer_append(KEY, &failure),                                       \
      everbloom_writer_append_packed(KEYS, &applied, &failure))                                    \
    X(WRITER_CONTAINS, everbloom_writer_contains(KEY, &answer, &failure),                          \
      everbloom_writer_contains_packed(KEYS, answers, &applied, &failure))                         \
    X(WRITER_PREVIEW, __builtin_trap(),                                                            \
      everbloom_writer_preview_packed(KEYS, answers, &applied, &failure))                          \
    X(READER_CONTAINS, everbloom_reader_contains(KEY, &answer, &failure),                          \
      everbloom_reader_contains_packed(KEYS, answers, &applied, &failure))                         \
    X(READER_PREVIEW, __builtin_trap(),                                                            \
      everbloom_reader_preview_packed(KEYS, answers, &applied, &failure))                          \
    X(BUILDER_ADD, everbloom_builder_add(KEY, &failure),                                           \
      everbloom_builder_add_packed(KEYS, &failure))

#define NAME(name, for_key, for_batch) name,
#define KEY_CASE(name, for_key, for_batch)                                                         \
    case name:                                                                                     \
        (for_key);                                                                                 \
        break;
#define BATCH_CASE(name, for_key, for_batch)                                                       \
    case name:                                                                                     \
        (for_batch);                                                                               \
        break;

typedef enum { OPERATIONS(NAME) } operation;

typedef struct {
    everbloom_error *failure;
    size_t value;
} outcome;

static inline outcome call_with_key(operation op, uintptr_t address, const char *key,
                                    size_t length) {
    void *handle = (void *)address;
    everbloom_error *failure = NULL;
    bool answer = false;
    switch (op) { OPERATIONS(KEY_CASE) }
    return (outcome){failure, answer};
}

static inline outcome call_with_batch(operation op, uintptr_t address, const char *bytes,
                                      size_t length, const uint64_t *offsets, size_t count,
                                      uint8_t *answers) {
    void *handle = (void *)address;
    everbloom_error *failure = NULL;
    size_t applied = 0;
    switch (op) { OPERATIONS(BATCH_CASE) }
    return (outcome){failure, applied};
}
