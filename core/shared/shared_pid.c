// Members may live in pid namespaces of their own, as the containers of a pod do.
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/os/kernel.h"
#include "core/shared/shared_file.h"

// The process's number in its own namespace, if that is the one given; else 0.
static pid_t inner_pid(const char *number, uint32_t pid_namespace)
{
    char path[NAME_MAX + sizeof "/proc//status"];
    char content[4096];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%s/ns/pid", number);
    if (stat(path, &status) != 0 || status.st_ino != pid_namespace)
        return 0;
    snprintf(path, sizeof path, "/proc/%s/status", number);
    char *line =
        kernel_read_file(path, content, sizeof content) ? strstr(content, "\nNSpid:\t") : NULL;
    if (line == NULL)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}

// 0 if it is not to be seen.
static pid_t outer_pid(pid_t pid, uint32_t pid_namespace)
{
    pid_t found = 0;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && found == 0 && (entry = readdir(processes));)
        if (ascii_is_digit(entry->d_name[0]) && inner_pid(entry->d_name, pid_namespace) == pid)
            found = (pid_t)strtol(entry->d_name, NULL, 10);
    if (processes)
        closedir(processes);
    return found;
}

void shared_pid_translate(pid_t *pid, uint32_t *pid_namespace)
{
    static uint32_t own;
    own = own != 0 ? own : shared_pid_namespace();
    bool is_alike = own == 0 || *pid_namespace == 0 || *pid_namespace == own || *pid <= 0;
    pid_t seen = is_alike ? *pid : outer_pid(*pid, *pid_namespace);
    if (is_alike || seen != 0) {
        *pid = seen;
        *pid_namespace = 0;
    }
}
