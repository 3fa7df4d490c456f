package main_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
)

const promisesFile = "testdata/promises.txt"

var extendPromises = flag.Bool("extend", false, "add what is new to "+promisesFile)

// promises is a set of lines such as "flag --ttl", "route /ready" and "metric NAME LABEL".
type promises map[string]bool

func (p promises) add(words ...string) { p[strings.Join(words, " ")] = true }

func (p promises) without(other promises) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(line string) bool { return other[line] })
}

// after returns the rest of each line of one kind.
func (p promises) after(prefix string) (rests []string) {
	for line := range p {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

// TestPromises holds the program to the verbs, flags, variables, routes and metrics that it was released with.
func TestPromises(t *testing.T) {
	text, err := os.ReadFile(promisesFile)
	if err != nil {
		t.Fatal(err)
	}
	made, kept := promises{}, promises{}
	for line := range strings.Lines(string(text)) {
		made.add(strings.Fields(line)...)
	}
	kept.addCommandLine(t, made)
	kept.addDeclaredMetrics(t)
	kept.addServed(t, made)

	if gone := made.without(kept); len(gone) > 0 {
		t.Errorf("these were released, and must keep working:\n%s", strings.Join(gone, "\n"))
	}
	switch added := kept.without(made); {
	case *extendPromises:
		maps.Copy(made, kept)
		writeFile(t, promisesFile, strings.Join(made.without(nil), "\n")+"\n")
	case len(added) > 0:
		t.Errorf("these are new; once their names are settled, run go test ./cmd/muster -run TestPromises -extend:\n%s", strings.Join(added, "\n"))
	}
}

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func (p promises) addCommandLine(t *testing.T, made promises) {
	const listedFlag = `(?m)^ +(?:-\w, )?(--[\w.-]+)`
	help, _ := execute(t, nil, "--help")
	// The help leaves out the flags of kube-dns that change nothing.
	for _, name := range append(submatches(listedFlag, help), made.after("flag ")...) {
		if _, err := flags.Parse([]string{name}, os.LookupEnv); err == nil || !strings.Contains(err.Error(), "unknown flag") {
			p.add("flag", name)
		}
	}
	if _, err := flags.Parse(nil, func(name string) (string, bool) {
		// The kubelet sets such variables for Services.
		if strings.HasSuffix(name, "_PORT") || strings.HasSuffix(name, "_SERVICE_HOST") {
			t.Errorf("%s is read", name)
		}
		p.add("variable", name)
		return "", false
	}); err != nil {
		t.Fatal(err)
	}
	for _, verb := range submatches(`(?m)^  muster ([a-z]+)`, help) {
		if help, status := execute(t, nil, verb, "--help"); status == 0 {
			p.add("verb", verb)
			for _, name := range submatches(listedFlag, help) {
				p.add("verb", verb, name)
			}
		}
	}
}

var metricName = regexp.MustCompile(`^(muster|coredns|kubedns|skydns)_\w*[a-z]$`)

// addDeclaredMetrics reads the source, since most metrics have no series until something goes wrong. It takes
// each call that spells a metric's name before its help, and the single words after that for its labels.
func (p promises) addDeclaredMetrics(t *testing.T) {
	for _, files := range parsePackages(t, ".", "../../grpcapi", "../../internal", "../../ptr", "../../server", "../../watch", "../../zone") {
		valuesAt := valueParameters(files)
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok {
					args, callee := call.Args, types.ExprString(call.Fun)
					if at, ok := valuesAt[callee[strings.LastIndex(callee, ".")+1:]]; ok {
						args = args[:min(at, len(args))]
					}
					p.addDeclaration(args)
				}
			}
		}
	}
}

// parsePackages returns the files under some folders, without tests, by folder.
func parsePackages(t *testing.T, roots ...string) map[string][]*ast.File {
	packages := map[string][]*ast.File{}
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && slices.Contains([]string{"perf", "soak"}, entry.Name()) { // they only read metrics
				return fs.SkipDir
			} else if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			packages[filepath.Dir(path)] = append(packages[filepath.Dir(path)], file)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return packages
}

// valueParameters returns, for each function that has a parameter named values, its place. Those are a label's values, and no labels.
func valueParameters(files []*ast.File) map[string]int {
	places := map[string]int{}
	for _, file := range files {
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok {
				var names []*ast.Ident
				for _, field := range f.Type.Params.List {
					names = append(names, field.Names...)
				}
				if at := slices.IndexFunc(names, func(name *ast.Ident) bool { return name.Name == "values" }); at >= 0 {
					places[f.Name.Name] = at
				}
			}
		}
	}
	return places
}

func (p promises) addDeclaration(args []ast.Expr) {
	var texts []string
	for _, arg := range args {
		ast.Inspect(arg, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.CallExpr, *ast.FuncLit, *ast.BinaryExpr:
				return false
			case *ast.BasicLit:
				if node.Kind == token.STRING {
					texts = append(texts, strings.Trim(node.Value, "\"`"))
				}
			}
			return true
		})
	}
	if len(texts) > 0 && metricName.MatchString(texts[0]) {
		p.add("metric", texts[0])
		for _, label := range texts[1:] {
			if !strings.ContainsAny(label, " .") {
				p.add("metric", texts[0], label)
			}
		}
	}
}

// addServed runs a server with every port, for its routes and for the metrics whose names are put together.
func (p promises) addServed(t *testing.T, made promises) {
	t.Setenv("PROMETHEUS_PORT", "0")
	m := testmuster.Run(t, "--manifests", manifests(t, ""), "--nameservers", reverseUpstream(t).Addr.String(), "--dns-port=0", "--dns-bind-address=127.0.0.1",
		"--healthz-port=0", "--sidecar-port=0", "--http=:0", "--admin=localhost:0", "--grpc=127.0.0.1:0")
	logged := strings.Join(submatches(`serving HTTP .* paths=(\S+)`, m.Log()), ",")
	for _, route := range append(strings.Split(logged, ","), made.after("route ")...) {
		if status, _ := m.Get(route); status != http.StatusNotFound {
			p.add("route", route)
		}
	}

	cases.Check(t, m.Addr, webLine+"\nnope.shop.svc.cluster.local A => NXDOMAIN\nforwarded.example.test A => NXDOMAIN")
	testmuster.Eventually(t, func() error { // a query is counted after its reply has gone
		if n := m.Metric("coredns_dns_request_duration_seconds_count"); n < 6 {
			return fmt.Errorf("%v queries are counted", n)
		}
		return nil
	})
	_, page := m.Get("/metrics")
	for _, name := range submatches(`(?m)^# TYPE (\S+)`, page) {
		if metricName.MatchString(name) && !p["metric "+name] {
			p.add("metric", name)
			series := strings.Join(submatches(`(?m)^`+name+`(?:_count)?(\{.*)`, page), "")
			for _, label := range submatches(`[{,](\w+)="`, series) {
				p.add("metric", name, label)
			}
		}
	}
}
