package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// checkPromises looks for the routes and series that docs/reference/stability.md promises. They
// come from controller-runtime, so an upgrade of that library could take them away.
func checkPromises(address string) error {
	if _, err := get("http://" + address + "/health"); err != nil {
		return err
	}
	metrics, err := get("http://" + address + "/metrics")
	if err != nil {
		return err
	}
	for _, controller := range []string{"clusterdns", "dnspolicy"} {
		for _, series := range []string{
			`controller_runtime_reconcile_errors_total{controller="` + controller + `"}`,
			`controller_runtime_reconcile_time_seconds_count{controller="` + controller + `"}`,
			`leader_election_master_status{name="muster-operator"}`,
		} {
			if !strings.Contains(metrics, "\n"+series+" ") {
				return fmt.Errorf("%s is gone (see docs/reference/stability.md)", series)
			}
		}
	}
	return nil
}

func get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", url, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
