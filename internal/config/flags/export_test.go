package flags

import (
	"testing"

	"github.com/spf13/pflag"
)

func WithSpareMemory(t *testing.T, bytes int64) {
	before := spareMemory
	t.Cleanup(func() { spareMemory = before })
	spareMemory = func() int64 { return bytes }
}

// Variables returns the flags that the environment can set, and the variable of each.
func Variables() map[string]string {
	f := &Flags{set: newFlagSet()}
	f.define()
	variables := map[string]string{}
	f.set.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[noEnv] == nil {
			variables[flag.Name] = envName(flag.Name)
		}
	})
	return variables
}
