// Package directive orders the directives of a Corefile that see queries. Each is a package below this one, with its syntax, its
// settings and its evaluation. A new directive is a new folder, and a line in the order.
//
// The directives that set up the process, such as bind and health, are in internal/config/corefile.
package directive

import (
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/server/directive/acl"
	"musterdns.io/muster/server/directive/anytype"
	"musterdns.io/muster/server/directive/autopath"
	"musterdns.io/muster/server/directive/bufsize"
	"musterdns.io/muster/server/directive/cache"
	"musterdns.io/muster/server/directive/cancel"
	"musterdns.io/muster/server/directive/chaos"
	"musterdns.io/muster/server/directive/dns64"
	"musterdns.io/muster/server/directive/dnstap"
	"musterdns.io/muster/server/directive/errorlog"
	"musterdns.io/muster/server/directive/external"
	"musterdns.io/muster/server/directive/file"
	"musterdns.io/muster/server/directive/forward"
	"musterdns.io/muster/server/directive/header"
	"musterdns.io/muster/server/directive/hosts"
	"musterdns.io/muster/server/directive/kubernetes"
	"musterdns.io/muster/server/directive/loadbalance"
	"musterdns.io/muster/server/directive/local"
	"musterdns.io/muster/server/directive/log"
	"musterdns.io/muster/server/directive/metadata"
	"musterdns.io/muster/server/directive/minimal"
	"musterdns.io/muster/server/directive/nsid"
	"musterdns.io/muster/server/directive/rewrite"
	"musterdns.io/muster/server/directive/template"
	"musterdns.io/muster/server/directive/transfer"
	"musterdns.io/muster/server/directive/view"
	"musterdns.io/muster/server/directive/whoami"
	"musterdns.io/muster/server/resolver"
)

// order is the one list of the directives that see queries. A query meets them from top to bottom, and its reply from bottom to top.
var order = []struct {
	syntax  *syntax.Directive
	install resolver.Install
}{
	// These have their say while the block is chosen.
	{&metadata.Syntax, resolver.InstallMetadata},
	{&view.Syntax, view.Install},

	// These see a request once, in the block that took it.
	{&errorlog.Syntax, errorlog.Install},
	{&log.Syntax, log.Install},
	{&dnstap.Syntax, dnstap.Install},
	{&header.Syntax, header.Install},
	{&minimal.Syntax, minimal.Install},
	{&cancel.Syntax, cancel.Install},
	{&bufsize.Syntax, bufsize.Install},
	{&nsid.Syntax, nsid.Install},
	{&loadbalance.Syntax, loadbalance.Install},

	{nil, resolver.InstallCNAMEs},

	// These see the name asked, and the target of each CNAME.
	{&local.Syntax, local.Install},
	{&dns64.Syntax, dns64.Install},
	{&anytype.Syntax, anytype.Install},
	{&chaos.Syntax, chaos.Install},
	{&rewrite.Syntax, rewrite.Install},
	{&autopath.Syntax, autopath.Install},
	{&acl.Syntax, acl.Install},
	{&cache.Syntax, cache.Install},
	{&template.Syntax, template.Install},
	{&transfer.Syntax, transfer.Install},
	{&hosts.Syntax, hosts.Install},
	{&external.Syntax, external.Install},
	{&kubernetes.Syntax, resolver.InstallCluster},
	{&file.Syntax, file.Install},
	{&forward.Syntax, resolver.InstallUpstreams},
	{&whoami.Syntax, whoami.Install},
}

// Syntaxes returns how each directive is read.
func Syntaxes() (all []*syntax.Directive) {
	for _, d := range order {
		if d.syntax != nil {
			all = append(all, d.syntax)
		}
	}
	return all
}

// Order returns what installs each directive in a block.
func Order() (all []resolver.Install) {
	for _, d := range order {
		all = append(all, d.install)
	}
	return all
}
