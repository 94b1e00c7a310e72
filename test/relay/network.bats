#!/usr/bin/env bats
# What programs see of a slow network. The scenarios are in network.py.

load ../support/helpers
load helpers

# holds NAME FLAG...: the scenario holds, and nothing is said.
holds() {
    scenario network "$@"
    assert_output ""
}

# steered NAME FLAG...: likewise, in a pool that the scenario changes.
steered() {
    need_ctl
    holds "$@" --pool "network-$SRANDOM"
}

@test "a connect, 50 pipelined requests, a close and a refusal take one round trip each" {
    holds round_trips --latency 200ms
}

@test "each direction takes half, and a reset keeps its place behind the data" {
    holds halves --latency 200ms
}

@test "urgent data stays urgent" {
    holds urgent --latency 20ms
}

@test "a server's first answer takes two round trips, and later ones take one" {
    holds served --latency 200ms
}

@test "a small page takes as long as over real packets" {
    holds small_page --network fast-4g
}

@test "in an outage a name lookup fails at once, and a socket's own timeouts end it" {
    steered timeouts --latency 0
}

@test "a bulk transfer starts slowly, and then reaches its rate" {
    holds bulk --latency 200ms --rate 4MB
}

@test "a sender is pushed back once 64 MiB are on their way" {
    need_ctl
    scenario network push_back --log off --pool "network-$SRANDOM"
}

@test "a job's own server is slowed once, and its client gets the download rate" {
    holds own_server --latency 200ms --rate 50kB:400kB
}

@test "an exception is free of latency, limits and outages" {
    steered excepted --latency 200ms --rate 10k --except 127.0.0.2
}

@test "open sockets follow a change of latency or loss" {
    steered live --rate 1M
}

@test "offline refuses connects, stalls streams and drops datagrams, and online loses nothing" {
    steered outage --latency 200ms
}

@test "a job that ends offline is not held up, unless it has bytes to deliver" {
    steered ending_offline --latency 20ms
    steered last_words_offline --latency 20ms
}

@test "what a quota has paid for arrives before the reset" {
    holds quota --latency 200ms --quota 30kB --log error
}

@test "jitter varies the round trip and keeps a stream in order" {
    holds jitter --latency 30ms --jitter 20ms
}

@test "loss slows a stream and costs it no byte" {
    holds lossy_stream --latency 20ms --loss 3% --network-seed 1
}

@test "datagrams cross together in one round trip, however they are sent" {
    holds datagram_trips --latency 200ms
}

@test "a datagram's errors come at once, and a refusal after a round trip" {
    holds datagram_errors --latency 200ms
}

@test "a datagram outlives its socket, and does not keep the port taken" {
    holds parting_datagram --latency 200ms
}

@test "a datagram keeps its port and its form, whatever becomes of its socket meanwhile" {
    holds changed_socket --latency 100ms
    holds hop_limits --latency 100ms
    holds changing_class --latency 20ms
}

@test "an outside server is slowed although a socket of the job has its port at another address" {
    holds same_port --latency 200ms
}

@test "an outage does not hang a program that blocks after a select" {
    steered select_offline --latency 20ms
}

@test "stalls end soon after the loss that began them" {
    steered loss_ends --latency 20ms --network-seed 1
}

@test "a limit on each client holds for one inside the job" {
    holds own_client --latency 2ms --per-client 200kB
}

@test "loss drops its share of datagrams each way, and a seed repeats which" {
    holds datagram_loss --loss 25% --network-seed 7
}

@test "loss does not hang a program that blocks after a select" {
    holds select_then_block --loss 30% --network-seed 7
}
