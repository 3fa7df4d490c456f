package parity

import "strings"

// verified gives a block the labels of the client's Pod. Its TTL shows which block has answered.
const verified = "metadata\nkubernetes cluster.local in-addr.arpa {\n  $CLUSTER\n  pods verified\n  ttl 17\n  fallthrough in-addr.arpa\n}"

// viewBlocks returns blocks with views, to stand before the others.
func (g *generator) viewBlocks() string {
	g.about(`www.example.test www.example.test/AAAA www.example.test/TXT cname.example.test db.corp.test corp.test/DS example.test/DS web.shop.svc.cluster.local
		db.shop.svc.cluster.local/SRV out.shop.svc.cluster.local alias.shop.svc.cluster.local out-corp.shop.svc.cluster.local api.back.svc.cluster.local`)
	view := func(name, upstream string) string {
		expressions, cluster := "expr "+g.expression()+"\n"+g.maybe(20, "expr "+g.expression()), g.maybe(40, verified)
		if strings.Contains(expressions, "kubernetes/") && name == "first" { // the second may go by the labels of the first
			cluster = verified
		}
		return braces(g.one(".", ".", ".", "example.test", "corp.test", "cluster.local")+":$PORT", braces("view "+name, expressions), cluster,
			g.maybe(90, "forward . $UP(plain,"+upstream+")"), g.maybe(40, "cache 30"), g.sometimes(25, g.labels), g.sometimes(15, g.edns0))
	}
	return view("first", "7") + g.sometimes(50, func() string { return view("second", "8") })
}

func (g *generator) expression() string {
	// For a CNAME's target, CoreDNS gives the sizes as other directives have changed them.
	const noTarget = `(name() matches '^(api|db.shop|out-|alias)' && `
	simple := func() string {
		return g.one(
			`incidr(client_ip(), '127.0.0.8/29')`, `client_ip() == '127.0.0.1'`, `!incidr(client_ip(), '::/0')`, `server_ip() != '127.0.0.2'`, `server_port() != port()`,
			`type() in ['A', 'AAAA']`, `type() not in ['A']`, `class() == 'IN'`, `class() != 'CLASS255'`, `proto() == 'udp'`, `do()`, `opcode() == 0 and id() >= 0`,
			noTarget+`512 < bufsize() <= 1232)`, noTarget+`size() % 2 == 0)`, noTarget+`size() in 30..55)`, `name() matches '^(www|db)\\.'`, `name() startsWith 'out'`, `name() not contains 'shop'`,
			`metadata('kubernetes/client-namespace') == 'shop'`, `metadata('kubernetes/client-label/app') + '-' + metadata('kubernetes/client-pod-name') == 'web-client'`,
			`metadata('kubernetes/client-label/absent') == ''`, `metadata('kubernetes/namespace') == 'shop'`, `metadata('view/name') == 'first'`)
	}
	return g.one(simple(), simple(), simple()+" && "+simple(), simple()+" || "+simple(), "not ("+simple()+")", simple()+" ? "+simple()+" : "+simple())
}

// labels returns a template that tells a query's metadata.
func (g *generator) labels() string {
	g.about(strings.NewReplacer("@", "shop.svc.cluster.local", " ", "/TXT ").Replace(
		"web.@ db-0.db.@ _http._tcp.web.@ http.tcp.web.@ a.b.c.web.@ @ svc.cluster.local cluster.local 10-244-1-10.shop.pod.cluster.local x.cluster.local made.test "))
	text := "{{ .Meta `view/name` }}"
	for _, label := range strings.Fields("client-namespace client-pod-name client-label/app kind namespace service endpoint port-name protocol parse-error") {
		text += "/{{ .Meta `kubernetes/" + label + "` }}"
	}
	return braces("template IN TXT cluster.local made.test", `answer "{{ .Name }} 5 IN TXT \"`+text+`\""`)
}

// edns0 returns rules whose result the upstream tells, in the TXT record of options.example.test.
func (g *generator) edns0() string {
	g.about(`options.example.test/TXT`)
	g.about(`options.example.test/TXT subnet.example.test`)
	rule := func() string {
		action := g.one("set", "set", "append", "replace")
		data := g.one("text", "0x00ff", "{qname}", "{qtype}", "{client_ip}", "{protocol}", "{server_ip}", "{kubernetes/client-namespace}", "{view/name}")
		return "rewrite " + g.maybe(70, "continue ") + "edns0 " + g.one(
			"subnet "+action+" "+g.one("24 56", "32 128", "13 48", "0 0")+g.maybe(30, " revert"), "local "+action+" 0xffee "+data+g.maybe(30, " revert"),
			"subnet "+action+" 29 64", "local "+action+" 65518 "+data, g.one("nsid "+action, "subnet unset", "nsid unset", "local unset 0xffee")) + "\n"
	}
	return rule() + g.sometimes(60, rule) + g.sometimes(30, rule)
}
