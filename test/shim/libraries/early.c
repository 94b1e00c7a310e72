// A library whose constructor, fork handlers and destructor use the network. Preloaded after the
// shim, it starts before it and ends after it. The program should fork as soon as it starts.
#include <sys/epoll.h>

#define main unused_main
int main(int argc, char **argv);
#include "test/shim/scenario/scenario.h"

static struct link current;
static pid_t loaded_in;
static pthread_t sender;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

// As a client library does, so that the child does not speak on its parent's connection.
static void reconnect(void)
{
    close(current.near);
    current = plain_link();
    CHECK_LIMITED(current.near);
    unlock();
}

static void *send_under_lock(void *sending)
{
    lock();
    *(atomic_bool *)sending = true;
    CHECK_LIMITED(current.near);
    unlock();
    return NULL;
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(lock, unlock, reconnect);
    signal(SIGUSR1, SIG_IGN);
    current = plain_link();
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLOUT};
    CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, current.near, &event), 0);
    int64_t start_ms = now_ms();
    for (ssize_t left = AMOUNT, sent = 0; left > 0; left -= sent) {
        CHECK_EQ(epoll_wait(set, &event, 1, -1), 1);
        sent = send(current.near, payload, left, MSG_DONTWAIT);
        CHECK_GT(sent, 0);
    }
    CHECK_PACED(start_ms, AMOUNT);
    dprintf(STDOUT_FILENO, "loaded\n");

    static atomic_bool sending;
    loaded_in = getpid();
    sender = start_thread(send_under_lock, &sending);
    AWAIT(sending);
}

__attribute__((destructor)) static void on_unload(void)
{
    if (getpid() != loaded_in)
        return;
    pthread_join(sender, NULL);
    CHECK_LIMITED(current.near);
    dprintf(STDOUT_FILENO, "unloaded\n");
}
