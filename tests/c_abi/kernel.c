/* Prints the kernel's name, or why there is none. */

#include "check.h"

int main(void) {
    const char *name = "not set";
    everbloom_status status = everbloom_kernel(&name, NULL);
    CHECK((name != NULL) == (status == EVERBLOOM_OK));
    puts(name != NULL ? name : everbloom_status_message(status));
    return 0;
}
