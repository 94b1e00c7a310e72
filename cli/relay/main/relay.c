#include "cli/relay/main/relay.h"

#include <errno.h>
#include <unistd.h>

#include "cli/relay/main/admission.h"
#include "cli/relay/main/parent.h"
#include "cli/relay/main/server.h"
#include "cli/relay/trap/abilities.h"
#include "cli/sys/channel.h"
#include "cli/sys/sockets.h"
#include "core/os/helper.h"

// A relay may end, or another step start one, between any two tries.
#define TRIES_MAX 8

static struct reply last_reply;

const char *relay_obstacle(void)
{
    return reply_reason(&last_reply);
}

// Takes over both descriptors, either of which may be -1.
static bool start(const struct relay_job *job, int door, int first_step)
{
    pid_t starter = getpid();
    int relay = helper_start(NULL, NULL);
    if (relay == 0)
        server_run_apart(job, door, first_step, starter);
    close_and_clear(&door);
    close_and_clear(&first_step);
    return relay > 0;
}

static void start_and_enter(const struct relay_job *job, int door)
{
    int ends[2];
    struct hello hello = hello_from(job->memberships->program, 0);
    if (channel_open(ends) && start(job, door, ends[1]))
        entry_ask(ends[0], &hello, &last_reply);
    else
        reply_refuse(&last_reply, "cannot make its process", errno);
}

// False if the step has to start a relay. `listener` is then that one's door, or -1.
static bool enter_running(struct door *door, const char *program, int *listener)
{
    struct hello hello = hello_from(program, door->secret);
    *listener = -1;
    for (int tries = 0; door->owner != 0 && *listener < 0 && tries < TRIES_MAX; tries++) {
        enum reply_kind answer = entry_knock(door, &hello);
        if (answer != REPLY_GONE)
            return answer == REPLY_WELCOME;
        *listener = admission_open_door(door);
    }
    return false;
}

// An outer relay tells an inner one's calls by their descent.
static bool must_be_ancestor(void)
{
    return abilities.listener_error == EBUSY || abilities_need_ancestor();
}

int relay_run(const struct relay_job *job)
{
    struct relay_job own = *job;
    int door;
    if (enter_running(&own.door, job->memberships->program, &door))
        return job->execute(job->context) << CHAR_BIT;
    const char *obstacle = abilities_probe();
    if (obstacle || job->launcher_stays || must_be_ancestor())
        close_and_clear(&door);
    if (obstacle) {
        reply_refuse(&last_reply, obstacle, 0);
        return RELAY_NOT_STARTED;
    }
    if (job->launcher_stays || must_be_ancestor())
        return parent_run(job, -1, true, &last_reply);
    // One for other surroundings would keep those alive, and may never be wanted again.
    if (own.door.name != job->door.name)
        own.door.owner = 0;
    start_and_enter(&own, door);
    return last_reply.kind == REPLY_WELCOME ? job->execute(job->context) << CHAR_BIT
                                            : RELAY_NOT_STARTED;
}

bool relay_needs_launcher(void)
{
    return abilities_need_ancestor() && !abilities_probe() && abilities.listener_error == 0;
}

int relay_run_above(const struct relay_job *job)
{
    int door = admission_open_door(&job->door);
    return door < 0 ? RELAY_NOT_STARTED : parent_run(job, door, false, &last_reply);
}

void relay_start_ahead(const struct relay_job *job)
{
    int door = job->door.owner != 0 ? admission_open_door(&job->door) : -1;
    if (door >= 0 && !abilities_probe() && !must_be_ancestor())
        start(job, door, -1);
}
