//go:build linux

package monitoring

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testmuster"
)

// Grafana's grid has 24 columns. It moves panels that overlap, and mixes up those that share an id.
func TestPanelsFillTheGrid(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			ID      int
			Title   string
			GridPos struct{ X, Y, W, H int }
		}
	}
	must(t, json.Unmarshal([]byte(readFile(t, "dashboard.json")), &dashboard))
	x, y, ids := 0, 0, map[int]bool{}
	for _, panel := range dashboard.Panels {
		if at := panel.GridPos; at.X != x || at.Y != y || x+at.W > 24 || ids[panel.ID] {
			t.Fatalf("the panel %q, with the id %d, is at %+v, and the next free place is %d, %d", panel.Title, panel.ID, at, x, y)
		}
		ids[panel.ID] = true
		x += panel.GridPos.W
		if x == 24 {
			x, y = 0, y+panel.GridPos.H
		}
	}
	if x != 0 || y == 0 {
		t.Errorf("the panels end at %d, %d", x, y)
	}
}

// checkDashboard expects data from every query, with each label that its legend names.
func checkDashboard(t *testing.T, prom prometheus) {
	t.Helper()
	type target struct{ Expr, LegendFormat string }
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []target
		}
	}
	must(t, json.Unmarshal([]byte(readFile(t, "dashboard.json")), &dashboard))
	var targets []target
	for _, panel := range dashboard.Panels {
		if targets = append(targets, panel.Targets...); panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			targets = append(targets, target{parts[1], "{{" + parts[2] + "}}"})
		}
	}
	if len(targets) == 0 {
		t.Fatal("the dashboard has no query")
	}
	variables := strings.NewReplacer("$job", "muster|muster-node", "$instance", ".*", "$__rate_interval", "1m")
	for _, target := range targets {
		testmuster.Eventually(t, func() error {
			samples, err := prom.query(variables.Replace(target.Expr))
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if err == nil && samples[0].Metric[label[1]] == "" {
					err = fmt.Errorf("%s gives no label %s", target.Expr, label[1])
				}
			}
			return err
		})
	}
}
