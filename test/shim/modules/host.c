// host deep|plain PORT: loads module.so, and has it download from the port.
#include <dlfcn.h>
#include <err.h>
#include <string.h>
#include <unistd.h>

const char *whose(void);

const char *whose(void)
{
    return "host";
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: host deep|plain PORT");
    void *module =
        dlopen("module.so", RTLD_LAZY | (strcmp(argv[1], "deep") == 0 ? RTLD_DEEPBIND : 0));
    if (module == NULL)
        errx(1, "%s", dlerror());
    ((void (*)(const char *))dlsym(module, "run"))(argv[2]);
    return (int)read(STDIN_FILENO, NULL, 0);
}
