package node

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// legacyFamily is where iptables-legacy keeps the tables of one family.
type legacyFamily struct {
	domain, level int
	// list is the file in /proc/net that names them.
	list string
}

var legacyFamilies = []legacyFamily{{unix.AF_INET, unix.SOL_IP, "ip_tables_names"}, {unix.AF_INET6, unix.SOL_IPV6, "ip6_tables_names"}}

// legacyTable is a table's rules as the kernel holds them.
type legacyTable []byte

// hasChain looks for the entry that heads a chain: the target ERROR, whose data is the chain's name.
func (t legacyTable) hasChain(name string) bool {
	const targetNameSize = 30 // with the revision, which is 0
	head := make([]byte, targetNameSize)
	copy(head, "ERROR")
	return bytes.Contains(t, append(head, name+"\x00"...))
}

// readFilter returns the filter table, if there is one. It takes no xtables lock, and needs no raw socket.
func (f legacyFamily) readFilter() (legacyTable, error) {
	// The options and layouts of linux/netfilter_ipv4/ip_tables.h, which IPv6 shares. Both structures begin with the table's name.
	const (
		getInfo, infoSize, infoTableSize            = 64, 84, 80
		getEntries, entriesHeader, entriesTableSize = 65, 40, 32
	)
	// Asking for a table that does not exist would create it.
	names, err := readProcNet(f.list)
	if !slices.Contains(strings.Fields(string(names)), "filter") {
		return nil, err
	}
	fd, err := unix.Socket(f.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)

	info := make([]byte, infoSize)
	copy(info, "filter")
	if err := getsockopt(fd, f.level, getInfo, info); err != nil {
		return nil, err
	}
	size := binary.NativeEndian.Uint32(info[infoTableSize:])
	entries := make([]byte, entriesHeader+size)
	copy(entries, "filter")
	binary.NativeEndian.PutUint32(entries[entriesTableSize:], size)
	if err := getsockopt(fd, f.level, getEntries, entries); err != nil {
		return nil, err // EAGAIN if the table has just been replaced
	}
	return entries[entriesHeader:], nil
}

// getsockopt reads an option whose buffer is also its argument, which package unix has no call for.
func getsockopt(fd, level, option int, buffer []byte) error {
	size := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
