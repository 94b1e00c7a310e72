#include "cli/ctl/top/top_attach.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sys/sudo_line.h"
#include "core/base/base.h"
#include "core/base/errno_text.h"
#include "core/base/log.h"

#define ATTEMPTS_MAX 64

static struct attempt {
    char *target;
    char *line;
    pid_t helper; // or 0
} attempts[ATTEMPTS_MAX];
static size_t attempt_count;
static int news[2] = {-1, -1}; // a pipe from the helpers' stderr

// It is installed beside this program.
static void find_launcher(char path[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof "bwthrottle");
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    memcpy(slash != NULL ? slash + 1 : path, "bwthrottle", sizeof "bwthrottle");
}

// The pool must be root's like those that this top shows, even under sudo.
static pid_t start_helper(char **command)
{
    static const char *const callers[] = {"SUDO_UID", "PKEXEC_UID", "DOAS_USER"};
    if (news[0] < 0 && pipe2(news, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    pid_t helper = fork();
    if (helper != 0)
        return helper;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setsid();
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        unsetenv(callers[i]);
    dup2(news[1], STDERR_FILENO);
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run bwthrottle: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void end_helper(struct attempt *attempt)
{
    if (attempt->helper > 0 && kill(attempt->helper, SIGTERM) == 0)
        waitpid(attempt->helper, NULL, 0);
    attempt->helper = 0;
}

// A second for the same target takes the place of the first. NULL if there are too many.
static struct attempt *attempt_for(const char *target)
{
    for (size_t i = 0; i < attempt_count; i++)
        if (strcmp(attempts[i].target, target) == 0)
            return &attempts[i];
    char *copy = attempt_count < ATTEMPTS_MAX ? strdup(target) : NULL;
    if (copy == NULL)
        return NULL;
    attempts[attempt_count].target = copy;
    return &attempts[attempt_count++];
}

void top_attach(const char *target, enum direction which, const char *rate, struct text *message)
{
    static char *const flags[] = {"--up", "--down", "--rate"};
    char launcher[PATH_MAX];
    char buffer[3 * PATH_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    char *command[] = {launcher, flags[which], (char *)rate, "--attach", (char *)target, NULL};
    struct attempt *attempt = attempt_for(target);
    if (attempt == NULL) {
        text_add(message, "top has attached to too many already");
        return;
    }
    find_launcher(launcher);
    sudo_line_begin(&line, launcher);
    for (char **word = command + 1; *word != NULL; word++)
        sudo_line_add(&line, *word);
    free(attempt->line);
    attempt->line = strdup(buffer);
    end_helper(attempt);
    if (geteuid() != 0) {
        text_add(message, "run: ");
        text_add(message, buffer);
    } else if ((attempt->helper = start_helper(command)) > 0) {
        text_add(message, "it is limited until top ends");
    } else {
        text_add(message, "cannot start bwthrottle: ");
        text_add_error(message, errno);
    }
}

bool top_attach_has_news(struct text *message)
{
    char said[LOG_LINE_MAX];
    ssize_t length = news[0] >= 0 ? read(news[0], said, sizeof said - 1) : 0;
    if (length <= 0)
        return false;
    said[length] = '\0';
    text_add_bytes(message, said, strcspn(said, "\n"));
    return true;
}

void top_attach_finish(void)
{
    if (attempt_count > 0)
        puts(geteuid() == 0 ? "The limits that top attached have ended. To set them again, run:"
                            : "To limit what you chose, run:");
    for (size_t i = 0; i < attempt_count; i++) {
        end_helper(&attempts[i]);
        if (attempts[i].line != NULL)
            printf("    %s\n", attempts[i].line);
    }
}
