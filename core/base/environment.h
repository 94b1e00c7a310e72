// Looks into an environment that need not be this process's own.
#ifndef CORE_BASE_ENVIRONMENT_H
#define CORE_BASE_ENVIRONMENT_H

#include <string.h>

// The value in "NAME=value", or NULL if the entry is another variable's.
static inline const char *environment_value(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

// The strings of an environment or a list of arguments, which may be NULL.
static inline size_t word_count(char *const *words)
{
    size_t count = 0;
    while (words != NULL && words[count] != NULL)
        count++;
    return count;
}

// Like getenv. `envp` may be NULL.
static inline const char *environment_get(char *const *envp, const char *name)
{
    for (; envp != NULL && *envp != NULL; envp++) {
        const char *value = **envp == *name ? environment_value(*envp, name) : NULL;
        if (value != NULL)
            return value;
    }
    return NULL;
}

#endif
