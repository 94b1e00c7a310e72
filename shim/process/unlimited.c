#include "shim/process/unlimited.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/base.h"
#include "core/base/log.h"
#include "core/exec/daemon.h"
#include "shim/state/environment.h"
#include "shim/state/pools.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/sandbox.h"
#include "shim/sys/symbols.h"

#define SAID_MAX 509
// Searching a larger table would cost every big program page faults at start-up.
#define SYMBOL_NAMES_MAX (64 * 1024)

// What has been warned about. It is shared with forks, because a shell runs each command in one.
struct said {
    _Atomic uint64_t programs[SAID_MAX];
    _Atomic bool environment;
};

PLACED_LAST struct said own_said;
static struct said *_Atomic said = &own_said;

struct findings {
    unsigned objects;
    bool go, liburing;
};

// A dynamically linked Go program that was built without its note still exports this for cgo.
static bool symbols_say_go(const struct dl_phdr_info *object)
{
    static const char name[] = "_cgo_topofstack";
    struct symbols symbols = symbols_of(object);
    return symbols.names != NULL && symbols.names_size <= SYMBOL_NAMES_MAX &&
           memmem(symbols.names, symbols.names_size, name, sizeof name) != NULL;
}

static bool is_loaded(const struct dl_phdr_info *object, const ElfW(Phdr) * part)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *load = &object->dlpi_phdr[i];
        if (load->p_type == PT_LOAD && part->p_vaddr >= load->p_vaddr &&
            part->p_vaddr + part->p_filesz <= load->p_vaddr + load->p_filesz)
            return true;
    }
    return false;
}

static bool is_go(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const void *start = (const void *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_NOTE && is_loaded(object, segment) &&
            program_notes_say_go(start, segment->p_filesz))
            return true;
    }
    return symbols_say_go(object);
}

static int look_at(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct findings *findings = context;
    if (findings->objects++ == 0)
        findings->go = is_go(object);
    else if (object->dlpi_name != NULL && strstr(object->dlpi_name, "/liburing") != NULL)
        findings->liburing = true;
    return 0;
}

static void warn(const char *name, const char *rest)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_quoted(&text, name, strlen(name));
    text_add(&text, rest);
    log_line(LEVEL_WARN, buffer);
}

void unlimited_warn_at_load(void)
{
    if (!log_enabled(LEVEL_WARN))
        return;
    struct findings findings = {0};
    dl_iterate_phdr(look_at, &findings);
    if (findings.go)
        program_warn(&(struct program){.kind = PROGRAM_GO}, program_invocation_short_name);
    else if (findings.liburing)
        warn(program_invocation_short_name,
             " uses liburing, and what it sends or receives through io_uring is not limited; "
             "use bwthrottle --engine relay");
}

// Not at load, where a shared mapping would be the dearest single step.
void unlimited_before_fork(void)
{
    if (said != &own_said || !log_enabled(LEVEL_WARN) || !sandbox_allows(CALL_OPEN))
        return;
    void *page =
        mmap(NULL, sizeof *said, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED)
        said = memcpy(page, &own_said, sizeof own_said);
}

void unlimited_warn_about_program(const struct program *program, const char *name)
{
    if (atomic_exchange(&said->programs[program->identity % SAID_MAX], program->identity) !=
        program->identity)
        program_warn(program, name);
}

void unlimited_warn_about_environment(const char *name)
{
    if (!atomic_exchange(&said->environment, true))
        warn(name, " is not limited: its environment drops LD_PRELOAD or the limit; "
                   "bwthrottle keeps both, and BWTHROTTLE_DISABLE=1 exempts it quietly");
}

void unlimited_warn_about_daemon(int fd, const struct sockaddr *address, socklen_t length)
{
    char path[UNIX_PATH_SIZE];
    char bound_path[UNIX_PATH_SIZE] = "";
    const char *program = program_invocation_short_name;
    if (!daemon_path_of(address, length, path) || program == NULL || !sandbox_allows(CALL_OPEN))
        return;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (daemon_needs_bound_path(program) && KERNEL(SYS_getpeername, fd, &peer, &size) == 0)
        daemon_path_of((struct sockaddr *)&peer, size, bound_path);
    int saved_errno = errno;
    daemon_warn(&(struct daemon_visit){program, path, bound_path, path},
                environment_remembered(JOB_START_VARIABLE), process_memberships());
    errno = saved_errno;
}
