#include <stdio.h>

#include "cli/ctl/base/commands.h"

static const char synopsis[] =
    "Usage: bwthrottlectl COMMAND [POOL] [OPTION...]\n"
    "Shows and changes your running pools. POOL is a name, or the pid of a member.\n"
    "\n"
    "Examples:\n"
    "  bwthrottlectl top                          watch every pool\n"
    "  bwthrottlectl top --all                    and all that is using the link\n"
    "  bwthrottlectl set backup --rate 2M         change a limit while its jobs run\n"
    "  bwthrottlectl pause backup                 hold them until resume\n"
    "  bwthrottlectl status lte                   totals, and what is left of a cap\n"
    "\n"
    "Commands:\n"
    "  list           one line for each pool, or all of them [--json | --prometheus]\n"
    "  status POOL    limits, totals, jobs and processes [--json | --prometheus]\n"
    "  peers POOL     what each address has sent and received [--json]\n"
    "  set POOL       change the limit, or create the pool and keep it\n"
    "                 [--rate RATE] [--up RATE] [--down RATE] [--burst SIZE]\n"
    "                 [--auto-min RATE] [--auto-max RATE] [--auto-delay TIME]\n"
    "                 [--per-conn RATE] [--per-host RATE] [--per-client RATE]\n"
    "                 [--job PID] [--weight N] [--priority LEVEL]\n"
    "                 [--quota SIZE[/month]] [--quota-reset WHEN]\n"
    "                 [--quota-used SIZE] [--quota-direction WAY]\n"
    "                 [--quota-device NAME]\n"
    "                 [--network NAME] [--latency TIME] [--jitter TIME] [--loss P]\n"
    "                 [--fault FAULT] [--fault-share P] [--match MATCH]\n"
    "  unset POOL     take a rule away: --match MATCH\n"
    "  pause POOL     let nothing pass\n"
    "  resume POOL    go on at the same limit\n"
    "  offline POOL   cut the network: connects fail, and connections stall\n"
    "  online POOL    bring it back, with nothing lost\n"
    "  reset POOL     reset open connections. These three take [--match MATCH]\n"
    "  play POOL      run commands by the clock: --scenario FILE\n"
    "  remove POOL    stop keeping a pool\n"
    "  top [POOL]     watch and change pools on the terminal [--all]\n"
    "  traffic        what is using the link [--seconds N] [--json]\n"
    "  fleet POOL     share one rate with other hosts, through Redis or Valkey\n"
    "                 --redis URL --group NAME --rate RATE [--password-file FILE]\n"
    "\n"
    "Options:\n";

static const char examples[] =
    "\n"
    "A RATE is in bytes per second, as 512k, 1.5M or 500kB, or in bits, as 8Mbit;\n"
    "off lifts the limit.\n"
    "\n"
    "More examples:\n"
    "  bwthrottlectl set lte --quota 50GB/month --quota-reset 15\n"
    "  bwthrottlectl status backup --json | jq .up.bytes\n"
    "  bwthrottlectl fleet backup --redis redis://10.0.0.5 --group uplink --rate 40M\n"
    "  bwthrottlectl fleet --redis redis://10.0.0.5 --group uplink --set-rate 90M\n"
    "\n"
    "See bwthrottlectl(1).\n";

void print_help(void)
{
    fputs(synopsis, stdout);
    for (int id = 0; id < OPTION_COUNT; id++)
        if (option_table.has(id))
            flag_print(flag_at(&option_table, id), 22);
    fputs(examples, stdout);
}
