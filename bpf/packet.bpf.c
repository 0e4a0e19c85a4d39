/* The cgroup programs that see packets: they cover what no socket call announces. */
#include "net.h"

#define ETH_P_IP 0x0800
#define TCP_FLAGS_OFFSET 13
#define TCP_SYN 0x02
#define TCP_ACK 0x10

/*
 * Reads the packet's addresses. Returns 1 for a datagram or the start of a connection, 0 for the
 * rest of a connection, and a negative number for anything else. That includes IPv6 extension
 * headers, since a routing header sends a packet by way of any host that it likes.
 */
static __always_inline int read_flow(struct __sk_buff *packet, struct flow *flow)
{
	__u32 header[10], offset = sizeof(header);
	__u16 ports[2];
	__u8 flags;

	if (packet->protocol == bpf_htons(ETH_P_IP)) {
		if (bpf_skb_load_bytes(packet, 0, header, 20))
			return -1;
		offset = (bpf_ntohl(header[0]) >> 24 & 0xf) * 4;
		flow->protocol = bpf_ntohl(header[2]) >> 16 & 0xff;
		flow->from = ipv4_endpoint(header[3], 0);
		flow->to = ipv4_endpoint(header[4], 0);
	} else {
		if (bpf_skb_load_bytes(packet, 0, header, sizeof(header)))
			return -1;
		flow->protocol = bpf_ntohl(header[1]) >> 8 & 0xff;
		__builtin_memcpy(flow->from.address, &header[2], sizeof(flow->from.address));
		__builtin_memcpy(flow->to.address, &header[6], sizeof(flow->to.address));
	}
	if (flow->protocol == IPPROTO_TCP) {
		if (bpf_skb_load_bytes(packet, offset + TCP_FLAGS_OFFSET, &flags, 1))
			return -1;
		if ((flags & (TCP_SYN | TCP_ACK)) != TCP_SYN)
			return 0;
	} else if (flow->protocol != IPPROTO_UDP) {
		return -1;
	}
	if (bpf_skb_load_bytes(packet, offset, ports, sizeof(ports)))
		return -1;
	flow->from.port = bpf_ntohs(ports[0]);
	flow->to.port = bpf_ntohs(ports[1]);
	return 1;
}

/* Reads both forms first. Given the choice, clang computes an address, which the verifier forbids.
 */
static __always_inline struct endpoint peer_of(volatile struct bpf_sock *socket, bool ipv4)
{
	__u16 port = bpf_ntohs(socket->dst_port);
	struct endpoint short_form = ipv4_endpoint(socket->dst_ip4, port);
	struct endpoint long_form = { { socket->dst_ip6[0], socket->dst_ip6[1], socket->dst_ip6[2],
					socket->dst_ip6[3] },
				      port };

	return ipv4 ? short_form : long_form;
}

/*
 * A connected socket was judged when it connected, but its loopback peer may have closed since, and
 * an outsider taken the port. The socket's address counts, as NAT has already changed the packet's.
 */
SEC("cgroup_skb/egress") int net_egress(struct __sk_buff *packet)
{
	struct flow flow = { 0 };
	int kind = read_flow(packet, &flow);
	struct bpf_sock *socket = packet->sk;
	__u64 key;

	if (!kind)
		return ALLOW;
	key = attached_sandbox();
	if (kind > 0 && socket) {
		if (!socket->dst_port)
			return ALLOW;
		flow.to = peer_of(socket, is_ipv4(&flow.to));
		if (judge_flow(packet, key, &flow) != REACH_REFUSED)
			return ALLOW;
	}
	endpoint_refuse(key, OP_NET_SEND, &flow.to, 0);
	return REFUSE;
}

static __always_inline bool admits(struct __sk_buff *packet, __u64 key, struct flow *flow)
{
	struct flow reply = { flow->to, flow->from, flow->protocol };
	struct caller caller = caller_of(key, &flow->from, flow->to.port);
	__u8 present = 1;

	if (endpoint_listed(key, NETWORK_DENIED, &flow->from))
		return false;
	if (endpoint_listed(key, NETWORK_LISTEN, &flow->to)) {
		if (flow->protocol == IPPROTO_UDP)
			bpf_map_update_elem(&callers, &caller, &present, BPF_ANY);
		return true;
	}
	if (flow->protocol == IPPROTO_UDP && endpoint_listed(key, NETWORK_ALLOWED, &flow->from))
		return true;
	return is_loopback(&flow->from) && find_receiver(packet, key, &reply) == RECEIVER_OWN;
}

SEC("cgroup_skb/ingress") int net_ingress(struct __sk_buff *packet)
{
	struct flow flow = { 0 };
	int kind = read_flow(packet, &flow);
	__u64 key;

	if (!kind)
		return ALLOW;
	key = attached_sandbox();
	if (kind > 0 && admits(packet, key, &flow))
		return ALLOW;
	endpoint_refuse(key, OP_NET_BIND, &flow.to, EVENT_NO_PROCESS);
	return REFUSE;
}
