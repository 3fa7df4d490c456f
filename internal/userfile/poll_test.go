package userfile

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyStableVersionsArePassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, versions := time.Now(), []string{"a", "a", "a", "half", "b", "b"}
		var got []string
		go Poll(t.Context(), time.Second, func() (version string) {
			if len(versions) == 0 {
				return time.Now().String()
			}
			version, versions = versions[0], versions[1:]
			return version
		}, func(version string) { got = append(got, fmt.Sprintf("%.1s %v", version, time.Since(start))) })
		time.Sleep(time.Minute)
		synctest.Wait()
		if want := []string{"a 1.2s", "a 2.2s", "b 3.6s", "2 34.6s"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAVersionFollowsTheContent(t *testing.T) {
	first, now := saved(t, "a"), time.Now()
	path := first + ".link"
	swap := func(target string) error {
		return errors.Join(os.Symlink(target, path+".new"), os.Rename(path+".new", path))
	}
	edit := func(text string, at time.Time) error {
		return errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, at, at))
	}
	stamps := Stamps{NewStamp(path, 10)}
	step := func(name string, changes bool, err error) {
		t.Helper()
		before := stamps.Version()
		stamps.Renew()
		if changed := stamps.Version() != before; err != nil || changed != changes {
			t.Errorf("%s: changed is %v, %v", name, changed, err)
		}
	}
	step("still missing", false, nil)
	step("created", true, swap(first))
	step("swapped for the same", false, swap(saved(t, "a")))
	step("edited", true, edit("b", now))
	step("edited within the tick", true, edit("c", now))
	step("touched", false, edit("c", now.Add(-time.Hour)))
	step("swapped for another", true, swap(saved(t, "d")))
	step("emptied", true, edit("", now))
	step("removed", true, os.Remove(path))
}
