// What a packet carries, and between whom.
#ifndef CLI_ATTACH_KERNEL_PACKET_H
#define CLI_ATTACH_KERNEL_PACKET_H

#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "cli/attach/kernel/state.h"

#define LOOPBACK_INDEX 1
#define EXTENSION_HEADERS_MAX 4
#define UDP_HEADER_BYTES 8
#define TCP_FIN_OR_RST 0x05

struct packet {
    __u32 payload;
    __u32 sequence;
    __u32 gap_bytes; // of a download's: what is still missing before it
    bool is_tcp;
    bool is_ipv6;
    bool is_last; // of its connection
    bool is_on_loopback;
    __u32 address[2][4]; // local, then remote; IPv4 is held v4-mapped
    __be16 port[2];
};

enum {
    LOCAL,
    REMOTE,
};

// Each of these two returns where the transport's header begins, or 0.
INLINE __u32 read_ipv4(struct __sk_buff *skb, struct packet *packet, int source)
{
    struct iphdr header;
    if (bpf_skb_load_bytes(skb, 0, &header, sizeof header) != 0)
        return 0;
    packet->address[LOCAL][2] = packet->address[REMOTE][2] = bpf_htonl(0xffff);
    packet->address[source][3] = header.saddr;
    packet->address[!source][3] = header.daddr;
    return header.ihl * 4;
}

INLINE __u32 read_ipv6(struct __sk_buff *skb, struct packet *packet, int source)
{
    struct ipv6hdr header;
    __u32 offset = sizeof header;
    if (bpf_skb_load_bytes(skb, 0, &header, sizeof header) != 0)
        return 0;
    __builtin_memcpy(packet->address[source], &header.saddr, sizeof header.saddr);
    __builtin_memcpy(packet->address[!source], &header.daddr, sizeof header.daddr);
    struct ipv6_opt_hdr extension = {.nexthdr = header.nexthdr};
    for (int i = 0; i < EXTENSION_HEADERS_MAX; i++) {
        if (extension.nexthdr == IPPROTO_TCP || extension.nexthdr == IPPROTO_UDP ||
            bpf_skb_load_bytes(skb, offset, &extension, sizeof extension) != 0)
            break;
        offset += (extension.hdrlen + 1) * 8;
    }
    return offset;
}

// `packet` is zeroed but for `is_tcp`.
INLINE bool read_packet(struct __sk_buff *skb, struct packet *packet, int direction)
{
    int source = direction == UP ? LOCAL : REMOTE;
    struct {
        __be16 ports[2];
        __be32 sequence, acknowledged;
        __u8 length, flags;
    } header = {.length = UDP_HEADER_BYTES / 4 << 4};
    packet->is_ipv6 = skb->protocol == bpf_htons(ETH_P_IPV6);
    packet->is_on_loopback = skb->ifindex == LOOPBACK_INDEX ||
                             (direction == DOWN && skb->ingress_ifindex == LOOPBACK_INDEX);
    __u32 offset =
        packet->is_ipv6 ? read_ipv6(skb, packet, source) : read_ipv4(skb, packet, source);
    if (offset == 0 || bpf_skb_load_bytes(skb, offset, &header, sizeof header.ports) != 0 ||
        (packet->is_tcp && bpf_skb_load_bytes(skb, offset, &header, sizeof header) != 0))
        return false;
    offset += (header.length >> 4) * 4;
    packet->sequence = bpf_ntohl(header.sequence);
    packet->payload = skb->len > offset ? skb->len - offset : 0;
    packet->is_last = header.flags & TCP_FIN_OR_RST;
    packet->port[source] = header.ports[0];
    packet->port[!source] = header.ports[1];
    return true;
}

// The socket at the end `to`, for a packet from the port `from_port` of the other end. It must be
// released.
INLINE struct bpf_sock *find_socket(struct __sk_buff *skb, const struct packet *packet, int to,
                                    __be16 from_port)
{
    struct bpf_sock_tuple tuple = {0};
    if (packet->is_ipv6) {
        __builtin_memcpy(tuple.ipv6.saddr, packet->address[!to], sizeof tuple.ipv6.saddr);
        __builtin_memcpy(tuple.ipv6.daddr, packet->address[to], sizeof tuple.ipv6.daddr);
        tuple.ipv6.sport = from_port;
        tuple.ipv6.dport = packet->port[to];
    } else {
        tuple.ipv4.saddr = packet->address[!to][3];
        tuple.ipv4.daddr = packet->address[to][3];
        tuple.ipv4.sport = from_port;
        tuple.ipv4.dport = packet->port[to];
    }
    __u32 size = packet->is_ipv6 ? sizeof tuple.ipv6 : sizeof tuple.ipv4;
    return packet->is_tcp ? bpf_sk_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0)
                          : bpf_sk_lookup_udp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
}

#endif
