package node

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "muster"}

// netlinkTimeout outlasts kube-proxy's hold on the ruleset in a large cluster, and ends within a pod's grace period. A test shortens it.
var netlinkTimeout = 20 * time.Second

// connect returns a connection on which nothing waits for ever. The library expects an acknowledgement for each
// message of a batch, and the kernel sends one in all if it has no nf_tables, or no memory for the others.
func connect(options ...nftables.ConnOption) (*nftables.Conn, error) {
	return nftables.New(append(options, nftables.WithSockOptions(setDeadline))...)
}

func setDeadline[Socket interface{ SetDeadline(time.Time) error }](s Socket) error {
	return s.SetDeadline(time.Now().Add(netlinkTimeout))
}

// writeRules makes the target's rules right in one transaction. A lease that runs is kept.
func (t target) writeRules(options ...nftables.ConnOption) error {
	c, err := connect(options...)
	if err != nil {
		return err
	}
	c.AddTable(table) // this also wakes a dormant one
	for _, set := range t.sets() {
		if err := c.AddSet(set, nil); err != nil {
			return err
		}
	}
	for _, ch := range t.chains() {
		// Deleting the chain would unhook it for a moment.
		c.FlushChain(c.AddChain(ch.Chain))
		for _, r := range ch.rules {
			c.AddRule(&nftables.Rule{Table: table, Chain: ch.Chain, Exprs: r.exprs, UserData: userdata.AppendString(nil, userdata.TypeComment, r.comment)})
		}
	}
	return explain("writing the nftables table inet muster", c.Flush())
}

// explain names the usual causes of the kernel's errors, of which a transaction may have dozens.
func explain(doing string, err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		return nil
	case errno == unix.EPERM:
		return fmt.Errorf("%s: %w: it needs CAP_NET_ADMIN, which in a pod only user 0 keeps", doing, errno)
	case errno == unix.ENOENT || errno == unix.EOPNOTSUPP || errno == unix.EPROTONOSUPPORT:
		return fmt.Errorf("%s: %w: the kernel must be Linux 5.4 or later, with nf_tables, nft_ct, nft_fib_inet, nft_tproxy, nft_socket, nft_reject_inet and policy routing", doing, errno)
	case !ok && errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s: the kernel has not replied within %s", doing, netlinkTimeout)
	case ok:
		err = errno
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// checkRules returns what is wrong with the target's rules. It takes no lock in the kernel.
func (t target) checkRules() error {
	c, err := connect(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer c.CloseLasting() //nolint:errcheck // nothing was written
	if found, err := c.ListTableOfFamily(table.Name, table.Family); err != nil || found.Flags != 0 {
		return errors.New("the table is missing or dormant")
	}
	for _, ch := range t.chains() {
		if found, err := c.ListChain(table, ch.Name); err != nil || ch.Policy != nil && (found.Policy == nil || *found.Policy != *ch.Policy) {
			return fmt.Errorf("the chain %s is missing or has another policy", ch.Name)
		}
		rules, err := c.GetRules(table, ch.Chain)
		if err != nil || len(rules) != len(ch.rules) {
			return fmt.Errorf("the chain %s has %d rules, not %d", ch.Name, len(rules), len(ch.rules))
		}
		for i, want := range ch.rules {
			comment, _ := userdata.GetString(rules[i].UserData, userdata.TypeComment)
			if comment != want.comment || jumpsTo(rules[i].Exprs) != jumpsTo(want.exprs) {
				return fmt.Errorf("the chain %s lacks the rule %q", ch.Name, want.comment)
			}
		}
	}
	return nil
}

func jumpsTo(exprs []expr.Any) (chain string) {
	for _, e := range exprs {
		if verdict, ok := e.(*expr.Verdict); ok {
			return verdict.Chain
		}
	}
	return ""
}

// endLease lets queries go now, and not when the lease runs out.
func (t target) endLease() error {
	c, err := connect()
	if err != nil {
		return err
	}
	c.FlushSet(t.lease())
	if err := c.Flush(); !errors.Is(err, unix.ENOENT) {
		return explain("ending the lease", err)
	}
	return nil
}
