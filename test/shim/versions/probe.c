// Calls one version of a function, as a program that was linked against it would, and prints what
// tells the versions apart. versions.bats builds it with -DNAME=function -DVERSION='"GLIBC_x"'.
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef NAME
#define NAME fclose
#define VERSION "GLIBC_2.1"
#endif

#define QUOTED(name) #name
#define TEXT_OF(name) QUOTED(name)
#define CHOSEN(function) ((__typeof__(&(function)))address)

__asm__(".symver chosen, " TEXT_OF(NAME) "@" VERSION);
void chosen(void);
static void (*volatile address)(void) = chosen;

static int is(const char *name)
{
    return strcmp(name, TEXT_OF(NAME)) == 0;
}

static void spawn_a_file_of_no_format(void)
{
    pid_t child;
    int error = CHOSEN(posix_spawn)(&child, "./no-format", NULL, NULL,
                                    (char *[]){"no-format", NULL}, (char *[]){NULL});
    if (error == 0)
        waitpid(child, NULL, 0);
    printf("%s\n", strerror(error));
}

static void show_layout(const FILE *stream)
{
    printf("methods at %d\n", stream->_vtable_offset);
}

static void close_a_stream(void)
{
    FILE *stream = fopen("closed", "w");
    int fd = fileno(stream);
    fputs("text", stream);
    int result = CHOSEN(fclose)(stream);
    printf("%d %d\n", result, fcntl(fd, F_GETFD));
}

static void lock_with_wide_offsets(void)
{
    struct flock64 lock = {.l_type = F_WRLCK, .l_start = 5, .l_len = 7};
    struct flock64 found = {.l_type = F_WRLCK};
    int result = CHOSEN(fcntl)(open("locked", O_RDWR | O_CREAT, 0600), F_OFD_SETLK, &lock);
    fcntl64(open("locked", O_RDWR), F_OFD_GETLK, &found);
    printf("%d: %lld bytes from %lld\n", result, (long long)found.l_len, (long long)found.l_start);
}

static void look_up_without_room(void)
{
    struct hostent host;
    struct hostent *found;
    char room[1];
    int code;
    printf("%d\n",
           is("gethostbyname_r")
               ? CHOSEN(gethostbyname_r)("127.0.0.1", &host, room, 1, &found, &code)
               : CHOSEN(gethostbyname2_r)("127.0.0.1", AF_INET, &host, room, 1, &found, &code));
}

int main(void)
{
    if (is("posix_spawn") || is("posix_spawnp"))
        spawn_a_file_of_no_format();
    else if (is("fdopen"))
        show_layout(CHOSEN(fdopen)(STDIN_FILENO, "r"));
    else if (is("popen"))
        show_layout(CHOSEN(popen)("exit", "r"));
    else if (is("fclose"))
        close_a_stream();
    else if (is("dlopen"))
        puts(CHOSEN(dlopen)("libm.so.6", 0) ? "needs no mode" : "needs a mode");
    else if (is("fcntl"))
        lock_with_wide_offsets();
    else if (is("gethostbyname_r") || is("gethostbyname2_r"))
        look_up_without_room();
    else
        return fprintf(stderr, "no probe for %s: add one\n", TEXT_OF(NAME)) > 0;
    return 0;
}
