#include <stdio.h>

#include "cli/launcher/launcher.h"

static void print_flag(char short_flag, const char *flag, const char *hint, const char *help)
{
    char name[64];
    snprintf(name, sizeof name, "--%s %s", flag, hint);
    if (short_flag != 0)
        printf("  -%c, %-26s%s\n", short_flag, name, help);
    else
        printf("      %-26s%s\n", name, help);
}

static const char *heading_before(enum setting_id id)
{
    switch (id) {
    case SETTING_RATE:
        return "\nLimits:\n";
    case SETTING_NETWORK:
        return "\nA slow network:\n";
    case SETTING_RETRY_CAPACITY:
        return "\nRetry budget:\n";
    case SETTING_ENGINE:
        return "\nOther settings:\n";
    default:
        return "";
    }
}

void help_print(void)
{
    puts("Usage: bwthrottle [FLAG...] [--] COMMAND [ARG...]\n"
         "   or: sudo bwthrottle [FLAG...] --attach TARGET\n"
         "Run COMMAND and all its descendants under one bandwidth limit, without root.\n"
         "\n"
         "Limit a download, an upload or a whole script, or use only what is spare:\n"
         "  bwthrottle --rate 512k curl -O https://example.org/big.iso\n"
         "  bwthrottle --up 8Mbit --except lan rsync -a photos backup:\n"
         "  bwthrottle --rate auto restic backup ~\n"
         "Share one limit between jobs, and watch or change it while they run:\n"
         "  bwthrottle --pool backup --rate 2M ./backup.sh &\n"
         "  bwthrottlectl set backup --rate 5M; bwthrottlectl top\n"
         "Keep to a data plan, over runs and reboots:\n"
         "  bwthrottle --pool lte --quota 50GB/month ./sync\n"
         "Limit what already runs:\n"
         "  sudo bwthrottle --rate 1M --attach docker.service\n"
         "Test on a slow network:\n"
         "  bwthrottle --network slow-4g npx playwright test\n"
         "  bwthrottle --only :5432 --fault reset:64k --fault-share 10% go test\n"
         "\n"
         "A RATE is per second: 65536 is bytes; 512k and 1.5M count in 1024s, 500kB in\n"
         "1000s, and 8Mbit in bits.");
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        fputs(heading_before(id), stdout);
        print_flag(setting->short_flag, setting->flag, setting->hint, setting->help);
    }
    puts("\nThe launcher:");
    print_flag(0, "attach", "TARGET", "limit a PID, a unit, a cgroup's path or machine");
    print_flag(0, "config", "FILE", "in place of ~/.config/bwthrottle/config");
    print_flag(0, "summary", "FILE", "append one JSON line for the job; - for stderr");
    print_flag(0, "scenario", "FILE", "change the network by the clock: 10s offline");
    print_flag(0, "user", "NAME", "for root: use this user's pool and cap");
    print_flag(0, "progress", "", "show rates and totals on the terminal");
    print_flag(0, "explain", "[ADDRESS:PORT]", "print the settings as understood, and exit");
    print_flag('h', "help", "", "print this help");
    print_flag('V', "version", "", "print the version");
    puts("\n"
         "A MATCH is an address, a CIDR block, a host name, *.DOMAIN, lan, loopback, tcp,\n"
         "udp or a :PORT, as in 10.0.0.0/8:22.\n"
         "Each flag above the launcher's own is also a variable, as in\n"
         "BWTHROTTLE_PER_CONN=100k. A flag beats a variable, which beats a profile.\n"
         "\n"
         "The exit status is the command's, or 125 for an error of bwthrottle's own, 126\n"
         "if the command cannot run, and 127 if it is not found. See bwthrottle(1).");
}
