#include <stdio.h>

#include "cli/launcher/launcher.h"

// By the flag that follows.
static const char *const headings[] = {
    [SETTING_RATE] = "Limits",
    [SETTING_NETWORK] = "A slow network",
    [SETTING_RETRY_CAPACITY] = "Retry budget",
    [SETTING_ENGINE] = "Other settings",
    [SETTING_COUNT] = "The launcher",
};

void help_print(const struct flag_table *flags)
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
    for (int id = 0; id < flags->count; id++) {
        if (id <= SETTING_COUNT && headings[id] != NULL)
            printf("\n%s:\n", headings[id]);
        flag_print(flag_at(flags, id), 26);
    }
    puts("\n"
         "A MATCH is an address, a CIDR block, a host name, *.DOMAIN, lan, loopback, tcp,\n"
         "udp or a :PORT, as in 10.0.0.0/8:22.\n"
         "Each flag above the launcher's own is also a variable, as in\n"
         "BWTHROTTLE_PER_CONN=100k. A flag beats a variable, which beats a profile.\n"
         "\n"
         "The exit status is the command's, or 125 for an error of bwthrottle's own, 126\n"
         "if the command cannot run, and 127 if it is not found. See bwthrottle(1).");
}
