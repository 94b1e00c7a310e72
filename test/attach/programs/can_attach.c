// Exits with 1 and prints the reason where this machine cannot run --attach. It uses nothing of
// the product. With a number, it tells instead whether the BPF program of that id has gone.
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static int lack(const char *reason)
{
    puts(reason);
    return 1;
}

int main(int argc, char **argv)
{
    static const struct bpf_insn pass[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1},
                                           {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr program;
    struct utsname system;
    struct stat space;
    char *rest;
    if (argc > 1) {
        program.prog_id = (uint32_t)strtoul(argv[1], NULL, 10);
        return syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &program, sizeof program) >= 0;
    }
    uname(&system);
    long major = strtol(system.release, &rest, 10);
    if (major * 1000 + strtol(rest + 1, NULL, 10) < 6001)
        return lack("the kernel is older than 6.1");
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        return lack("the kernel has no BTF");
    if (stat("/proc/self/ns/pid", &space) != 0 || space.st_ino != 0xEFFFFFFCU)
        return lack("this is a container");
    program.prog_type = BPF_PROG_TYPE_CGROUP_SKB;
    program.insn_cnt = sizeof pass / sizeof *pass;
    program.insns = (uintptr_t)pass;
    program.license = (uintptr_t) "MIT";
    return syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program) < 0 ? lack("BPF is refused")
                                                                         : 0;
}
