package node

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// forgetDirectFlows deletes conntrack's entries for datagrams that passed between a client and
// the agent while the rules were missing. They have no NAT, so a client that keeps its port
// would never reach a replica again.
//
// It looks at one entry at a time. The library's own filter first reads the whole table, which on a busy node is more than an agent's memory.
func (t target) forgetDirectFlows() error {
	var failure error
	err := t.conntrack(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP).ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool {
		entry := message[min(len(message), nl.SizeofNfgenmsg):]
		if t.sent(attribute(entry, nl.CTA_TUPLE_ORIG)) || t.sent(attribute(entry, nl.CTA_TUPLE_REPLY)) {
			request := t.conntrack(nl.IPCTNL_MSG_CT_DELETE, unix.NLM_F_ACK)
			request.AddRawData(entry) // with its ID, so that a later entry of the same ports stays
			if _, err := request.Execute(unix.NETLINK_NETFILTER, 0); !errors.Is(err, unix.ENOENT) {
				failure = cmp.Or(failure, err)
			}
		}
		return true
	})
	return cmp.Or(err, failure)
}

func (t target) conntrack(operation, flags int) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|operation, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: familyOf(t.addr).number, Version: nl.NFNETLINK_V0})
	return request
}

// sent reports whether a tuple is that of datagrams from the address's port 53.
func (t target) sent(tuple []byte) bool {
	source, ports := uint16(nl.CTA_IP_V4_SRC), attribute(tuple, nl.CTA_TUPLE_PROTO)
	if t.addr.Is6() {
		source = nl.CTA_IP_V6_SRC
	}
	return bytes.Equal(attribute(ports, nl.CTA_PROTO_SRC_PORT), word(dnsPort)) &&
		bytes.Equal(attribute(ports, nl.CTA_PROTO_NUM), []byte{unix.IPPROTO_UDP}) &&
		bytes.Equal(attribute(attribute(tuple, nl.CTA_TUPLE_IP), source), t.addr.AsSlice())
}

// attribute returns the value of one of some netlink attributes, or nil.
func attribute(attributes []byte, kind uint16) []byte {
	all, _ := nl.ParseRouteAttr(attributes) // what cannot be read matches nothing
	for _, a := range all {
		if a.Attr.Type&nl.NLA_TYPE_MASK == kind {
			return a.Value
		}
	}
	return nil
}
