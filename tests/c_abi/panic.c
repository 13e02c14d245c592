/* For a library with two planted bugs: it panics on a key of 666 bytes, and on reading a batch's
 * key number 9,999. */

#include "check.h"

enum { COUNT = 10000 };

bool other_catches_its_panic(void);

int main(void) {
    static const char cursed[666];
    static everbloom_key keys[COUNT];
    static int numbers[COUNT];
    static uint8_t answers[COUNT];
    everbloom_writer *writer = create_store("store", strict_options(100));
    everbloom_reader *reader = NULL;
    size_t applied = 99;
    bool answer = false;

    for (int i = 0; i < COUNT; i++) {
        numbers[i] = i;
        keys[i] = (everbloom_key){&numbers[i], sizeof i};
    }
    OK(everbloom_writer_append(writer, "kept", 4, &error));
    OK(everbloom_reader_open("store", &reader, &error));

    FAILS(EVERBLOOM_PANIC, "a cursed key",
          everbloom_reader_contains(reader, cursed, sizeof cursed, &answer, &error));
    CHECK(answer);
    CHECK(everbloom_writer_insert(writer, cursed, sizeof cursed, &answer, NULL) == EVERBLOOM_PANIC);
    CHECK(!answer);

    FAILS(EVERBLOOM_PANIC, "key 9999",
          everbloom_reader_contains_batch(reader, keys, COUNT, answers, &applied, &error));
    CHECK(applied == 0 && all_are(answers, COUNT, 1));
    FAILS(EVERBLOOM_PANIC, "key 9999",
          everbloom_writer_insert_batch(writer, keys, COUNT, answers, NULL, &error));
    CHECK(all_are(answers, COUNT, 0));

    /* Whatever the close says, the lock is released and the store is whole. */
    everbloom_writer_close(writer, NULL);
    everbloom_reader_close(reader);
    OK(everbloom_writer_open("store", EVERBLOOM_OPEN, NULL, &writer, &error));
    OK(everbloom_writer_contains(writer, "kept", 4, &answer, &error));
    CHECK(answer);
    OK(everbloom_writer_close(writer, &error));
#ifdef BESIDE_OTHER_RUST
    CHECK(other_catches_its_panic());
#endif
    puts("passed");
    return 0;
}
