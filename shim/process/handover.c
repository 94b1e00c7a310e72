#include "shim/process/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/arena.h"
#include "core/base/environment.h"
#include "core/base/errno_text.h"
#include "core/base/file_name.h"
#include "core/exec/handover.h"
#include "core/exec/preload.h"
#include "core/os/helper.h"
#include "core/os/signal_mask.h"
#include "core/settings/setting_value.h"
#include "core/step/entry.h"
#include "core/step/step_environment.h"
#include "shim/process/image.h"
#include "shim/state/environment.h"
#include "shim/sys/inspect.h"
#include "shim/sys/sandbox.h"

#ifndef BINDIR_FROM_LIBDIR
#define BINDIR_FROM_LIBDIR "../bin"
#endif

#define NUMBER_SIZE 12
#define DIGITS_MAX 9
#define STACK_WORDS_MAX 512
#define SHORT_WORDS_BYTES 32768 // the kernel takes four times that, whatever the limits

// For the launcher or the restart library.
static size_t own_path_size(void)
{
    return strlen(image.library) + sizeof "/" BINDIR_FROM_LIBDIR "/" RESTART_NAME;
}

static bool look_in(const char *relative, int mode, char *path)
{
    struct text text = text_in(path, own_path_size());
    text_add_bytes(&text, image.library, (size_t)(strrchr(image.library, '/') - image.library));
    text_add(&text, relative);
    return access(path, mode) == 0;
}

static bool find_launcher(char *path)
{
    return look_in("/" LAUNCHER_NAME, X_OK, path) ||
           look_in("/" BINDIR_FROM_LIBDIR "/" LAUNCHER_NAME, X_OK, path);
}

// A debugger must get the very program that it started. Without /proc, the launcher is to say why
// there is no relay, but cannot reach a program by way of a descriptor.
static bool may_be_replaced(int directory)
{
    char status[512];
    return kernel_read_file("/proc/thread-self/status", status, sizeof status)
               ? strstr(status, "\nTracerPid:\t0\n") != NULL
               : directory == AT_FDCWD;
}

bool handover_is_possible(int directory, char *const *envp)
{
    const char *variable = setting_table[SETTING_ENGINE].variable;
    enum engine engine = ENGINE_AUTO;
    parse_engine(span_of(environment_next_value(envp, variable)), &engine, TEXT_UNHEARD);
    if (engine == ENGINE_PRELOAD || environment_next_value(envp, NO_RELAY_VARIABLE) != NULL ||
        image.library == NULL || !sandbox_allows(CALL_OPEN))
        return false;
    char launcher[own_path_size()];
    return find_launcher(launcher) && may_be_replaced(directory);
}

// A long command line would overflow a thread's stack. An exec from a vfork child leaves the
// mapping with the parent's thread, whose next handover frees it.
static void *map_words(size_t size)
{
    static THREAD_LOCAL void *words;
    static THREAD_LOCAL size_t mapped;
    int saved_errno = errno;
    if (words != NULL)
        arena_unmap(words, mapped);
    mapped = size;
    words = size > 0 ? arena_map(size) : NULL;
    errno = saved_errno;
    return words;
}

// They are meant for the program, and the launcher must load nothing by them.
static bool is_for_loader(const char *variable)
{
    return strncmp(variable, LOADER_PREFIX, strlen(LOADER_PREFIX)) == 0;
}

static int call_launcher(const struct launch *launch, const char *path, const char *descriptor,
                         bool warns, char *const *envp)
{
    char launcher[own_path_size()];
    size_t argument_count = word_count(launch->argv);
    size_t variable_count = word_count(envp);
    size_t length = HANDOVER_AT_VARIABLES + variable_count + argument_count + 2;
    const char **mapped = length > STACK_WORDS_MAX ? map_words(length * sizeof(char *)) : NULL;
    const char *on_stack[mapped != NULL ? 1 : length];
    const char **argv = mapped != NULL ? mapped : on_stack;
    char *rest[variable_count + 1];
    argv[0] = LAUNCHER_NAME;
    argv[HANDOVER_AT_FLAG] = HANDOVER_FLAG;
    argv[HANDOVER_AT_WARN] = warns ? "warn" : "quiet";
    argv[HANDOVER_AT_DESCRIPTOR] = descriptor;
    argv[HANDOVER_AT_PATH] = path;
    const char **word = argv + HANDOVER_AT_VARIABLES;
    char **entry = rest;
    for (size_t i = 0; i < variable_count; i++) {
        if (is_for_loader(envp[i]))
            *word++ = envp[i];
        else
            *entry++ = envp[i];
    }
    *word++ = "--";
    for (size_t i = 0; i < argument_count; i++)
        *word++ = launch->argv[i];
    *word = *entry = NULL;

    find_launcher(launcher);
    struct launch instead = *launch;
    instead.fd = AT_FDCWD;
    instead.path = launcher;
    instead.search = false;
    instead.argv = (char *const *)argv;
    instead.flags = 0;
    int result = launch->call(&instead, rest);
    if (mapped != NULL)
        map_words(0);
    return result;
}

// Whether an exec could fail for the size of these, which its caller has to hear.
static bool are_long(char *const *words)
{
    size_t size = 0;
    for (; words != NULL && *words != NULL && size < SHORT_WORDS_BYTES; words++)
        size += strlen(*words) + sizeof *words;
    return size >= SHORT_WORDS_BYTES;
}

// The filter cannot be taken back, so the caller cannot go on.
static _Noreturn void give_up(const char *path, int error)
{
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    text_add(&line, "cannot run ");
    text_add_quoted(&line, path, strlen(path));
    text_add(&line, ": ");
    text_add_error(&line, error);
    log_line(LEVEL_ERROR, buffer);
    entry_give_up(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static _Noreturn void become_step(struct launch launch, const struct step_environment *next)
{
    char *entries[step_entry_count(next)];
    char strings[step_string_size(next)];
    step_environment_build(next, entries, text_in(strings, sizeof strings));
    while (launch.call(&launch, entries) != 0 && errno == EINTR)
        continue;
    give_up(launch.path, errno);
}

// Another thread could be confined otherwise, or fork with the relay's socket. Each is a link of
// this directory.
static bool is_only_thread(void)
{
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

void handover_try_in_place(const struct launch *launch, const char *path, enum program_kind kind,
                           char *const *envp)
{
    char library[own_path_size()];
    if (!is_only_thread() || are_long(launch->argv) || are_long(envp) ||
        !look_in("/" RESTART_NAME, R_OK, library) || !entry_try(path, launch->argv, envp))
        return;
    become_step((struct launch){launch->call, AT_FDCWD, path, .argv = launch->argv},
                &(struct step_environment){envp, kind, library});
}

// Turns a path through a close-on-exec descriptor into that descriptor and the rest of the path.
static int take_descriptor(const char **path)
{
    struct span rest = span_of(*path);
    if (!file_take_fd_directory(&rest))
        return AT_FDCWD;
    const char *end = rest.data;
    long fd = 0;
    while (*end >= '0' && *end <= '9' && end < rest.data + DIGITS_MAX)
        fd = fd * 10 + (*end++ - '0');
    if (end == rest.data || (*end != '\0' && *end != '/') ||
        KERNEL(SYS_FCNTL, fd, F_GETFD) != FD_CLOEXEC)
        return AT_FDCWD;
    *path = end + (*end == '/');
    return (int)fd;
}

// A descriptor that the path starts from has to outlive the launcher's own exec.
int handover_call(const struct launch *launch, const char *path, bool warns, char *const *envp)
{
    int start = path[0] == '/' ? take_descriptor(&path) : launch->fd;
    if (start == AT_FDCWD)
        return call_launcher(launch, path, "", warns, envp);
    long copy = KERNEL(SYS_FCNTL, start, F_DUPFD, STDERR_FILENO + 1);
    if (copy < 0)
        return (int)with_errno(copy);
    char number[NUMBER_SIZE];
    char through_copy[sizeof FD_DIRECTORY + NUMBER_SIZE + strlen(path)];
    struct text text = text_in(number, sizeof number);
    text_add_number(&text, (uint64_t)copy);
    text = text_in(through_copy, sizeof through_copy);
    text_add_fd_path(&text, (int)copy);
    text_add(&text, path[0] != '\0' ? "/" : "");
    text_add(&text, path);
    int result = call_launcher(launch, through_copy, number, warns, envp);
    kernel_close((int)copy);
    return result;
}

static _Noreturn void become_starter(void)
{
    char launcher[own_path_size()];
    char *entries[word_count(environ) + 1];
    char **entry = entries;
    for (char **variable = environ; *variable != NULL; variable++)
        if (!is_for_loader(*variable))
            *entry++ = *variable;
    *entry = NULL;
    find_launcher(launcher);
    // An exec would make this process's own end raise SIGCHLD.
    pid_t starter = helper_fork();
    if (starter == 0)
        KERNEL(SYS_execve, launcher, ((const char *[]){LAUNCHER_NAME, START_RELAY_FLAG, NULL}),
               entries);
    else
        KERNEL(SYS_wait4, starter, NULL, __WALL, NULL);
    for (;;)
        KERNEL(SYS_exit_group, 0);
}

void handover_start_relay(void)
{
    static _Atomic bool is_started;
    uint64_t mask;
    int saved_errno = errno;
    if (environment_get(environ, DOOR_VARIABLE) != NULL && !atomic_exchange(&is_started, true) &&
        handover_is_possible(AT_FDCWD, environ) && helper_may_fork() && !helper_would_come_back() &&
        signals_block(&mask)) {
        pid_t child = helper_fork();
        if (child == 0)
            become_starter();
        if (child > 0)
            KERNEL(SYS_wait4, child, NULL, __WALL, NULL);
        signals_restore(mask);
    }
    errno = saved_errno;
}
