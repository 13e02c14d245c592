/*
 * Forked workers that serve one read-only blocklist, and switch to a rebuilt one under load. They
 * share one copy of it in memory.
 *
 *     everbloom build blocked.bloom domains.txt --error-rate 1e-9
 *     blocklist blocked.bloom blocklist.sock &
 *     echo bad.example | nc -NU blocklist.sock      answers "blocked" or "allowed" to each line
 *     everbloom build blocked.bloom domains.txt --error-rate 1e-9 --replace
 *
 * SIGINT or SIGTERM stops it.
 *
 * Build: cc blocklist.c $(pkg-config --cflags --libs everbloom) -o blocklist
 */

#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 8 };

struct blocklist {
    const char *path;
    everbloom_reader *reader;
    time_t last_checked;
};

/* Switches to a rebuilt list if there is one. If that fails, the old one goes on serving. */
static void follow_replacement(struct blocklist *list) {
    everbloom_reader *rebuilt = NULL;
    everbloom_error *error = NULL;
    bool replaced = false;

    if (everbloom_reader_is_replaced(list->reader, &replaced, &error) != EVERBLOOM_OK ||
        (replaced && everbloom_reader_open(list->path, &rebuilt, &error) != EVERBLOOM_OK)) {
        fprintf(stderr, "keeping the old list: %s\n", everbloom_error_message(error));
        everbloom_error_free(error);
    } else if (replaced) {
        everbloom_reader_close(list->reader);
        list->reader = rebuilt;
    }
}

static const char *verdict(struct blocklist *list, const struct line *name) {
    bool blocked = true;

    /* Asking costs a few system calls, which is far more than a lookup: once a second will do. */
    time_t now = time(NULL);
    if (now != list->last_checked) {
        list->last_checked = now;
        follow_replacement(list);
    }
    everbloom_status status =
        everbloom_reader_contains(list->reader, name->text, name->length, &blocked, NULL);
    if (status == EVERBLOOM_REPLACED) {
        follow_replacement(list);
        status = everbloom_reader_contains(list->reader, name->text, name->length, &blocked, NULL);
    }
    if (status != EVERBLOOM_OK) {
        fprintf(stderr, "lookup failed: %s\n", everbloom_status_message(status));
        return "error\n";
    }
    return blocked ? "blocked\n" : "allowed\n";
}

/* Serves one client after another, until a signal ends the process. */
static void work(struct blocklist *list, int listener) {
    struct line name = {NULL, 0, 0};
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (client < 0 && errno == ECONNABORTED) {
            continue;
        }
        require(client >= 0, "accept");
        FILE *requests = fdopen(client, "r");
        require(requests != NULL, "fdopen");
        while (read_line(requests, &name)) {
            const char *reply = verdict(list, &name);
            if (send(client, reply, strlen(reply), MSG_NOSIGNAL) < 0) {
                break;
            }
        }
        fclose(requests);
    }
}

static int listen_at(const char *path) {
    struct sockaddr_un address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    require(listener >= 0, "socket");

    memset(&address, 0, sizeof address);
    address.sun_family = AF_UNIX;
    errno = ENAMETOOLONG;
    require(strlen(path) < sizeof address.sun_path, path);
    memcpy(address.sun_path, path, strlen(path) + 1);
    require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0, path);
    require(listen(listener, SOMAXCONN) == 0, path);
    return listener;
}

int main(int argc, char **argv) {
    struct blocklist list = {NULL, NULL, 0};
    pid_t workers[WORKERS];
    sigset_t stop;
    int received = 0;

    if (argc != 3) {
        fputs("usage: blocklist STORE SOCKET\n", stderr);
        return 2;
    }
    list.path = argv[1];
    TRY(everbloom_reader_open(list.path, &list.reader, &error));
    int listener = listen_at(argv[2]);

    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = fork();
        require(workers[i] >= 0, "fork");
        if (workers[i] == 0) {
            sigprocmask(SIG_UNBLOCK, &stop, NULL);
            work(&list, listener);
        }
    }
    /* Otherwise the parent would keep the first list's files alive after they are replaced. */
    everbloom_reader_close(list.reader);
    for (int i = 0; i < WORKERS; i++) {
        printf("worker %ld\n", (long)workers[i]);
    }
    fflush(stdout);

    sigwait(&stop, &received);
    for (int i = 0; i < WORKERS; i++) {
        kill(workers[i], SIGTERM);
        waitpid(workers[i], NULL, 0);
    }
    unlink(argv[2]);
    return 0;
}
