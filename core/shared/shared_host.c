#include "core/shared/shared_host.h"

#include <string.h>

#include "core/shared/shared_file.h"

bool shared_host_open(struct shared_host *host, const struct shared_pool *pool, int carried)
{
    struct shared_file file;
    bool is_open = shared_file_reopen(&file, pool);
    if (!is_open) {
        shared_file_close(&file);
        is_open = shared_file_from_carried(&file, carried, pool->inode);
    }
    *host = (struct shared_host){
        .pool = pool, .fd = file.fd, .inode = pool->inode, .is_carried = file.is_carried};
    file.fd = -1;
    shared_file_close(&file);
    return is_open;
}

static struct shared_file file_of(const struct shared_host *host)
{
    return (struct shared_file){.fd = host->fd, .is_carried = host->is_carried};
}

void shared_host_follow(struct shared_host *host)
{
    struct shared_file file;
    if (host->inode == host->pool->inode)
        return;
    if (shared_file_reopen(&file, host->pool)) {
        for (int slot = 0; slot < SHARED_SLOTS; slot++)
            if (host->holds[slot])
                shared_file_relock_slot(&file, slot);
        int old = host->fd;
        host->fd = file.fd;
        host->inode = file.inode;
        file.fd = old;
    }
    shared_file_close(&file);
}

struct shared_slot *shared_host_admit(struct shared_host *host, pid_t pid, const char *program,
                                      unsigned depth)
{
    struct shared_file file = file_of(host);
    int index = shared_file_lock_slot(&file, pid, host->holds);
    if (index < SHARED_SLOTS)
        host->holds[index] = true;
    return shared_fill_slot(host->pool->page, index, pid, program, depth | SLOT_IS_RELAYED,
                            host->pool->job);
}

void shared_host_dismiss(struct shared_host *host, const struct shared_slot *slot)
{
    struct shared_file file = file_of(host);
    int index = (int)(slot - host->pool->page->slots);
    shared_file_unlock_slot(&file, index);
    host->holds[index] = false;
}

void shared_slot_rename(struct shared_slot *slot, const char *program)
{
    char name[sizeof slot->name] = "";
    memcpy(name, program, strnlen(program, sizeof name));
    memcpy(slot->name, name, sizeof name);
}

void shared_slot_mark_relayed(struct shared_slot *slot)
{
    atomic_fetch_or(&slot->depth, SLOT_IS_RELAYED);
}

void shared_slot_hide(struct shared_slot *slot)
{
    atomic_store(&slot->pid, 0);
}
