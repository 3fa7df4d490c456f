package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/userfile"
)

// Limits on manifests. Parsing one YAML object takes some thirty times the memory of its text.
const (
	maxManifestBytes = 64 << 20
	maxManifestFiles = 10_000
	// maxFolderEntries counts what is skipped too, since the folder is walked five times a second.
	maxFolderEntries = 100_000
)

// manifestFile is a file, and its size when it was found.
type manifestFile struct {
	path string
	size int64
	// piped is the text of a pipe, which cannot be read again.
	piped []byte
}

func (f manifestFile) read() ([]byte, error) {
	if f.piped != nil {
		return f.piped, nil
	}
	return userfile.ReadText(f.path, maxManifestBytes) // it may have grown since it was found
}

// pipes holds the reading of each pipe, since a Corefile can have several sources, and a reload can bring another.
var pipes sync.Map

func isPipe(root string) bool {
	if _, read := pipes.Load(root); read || root == config.StandardInput {
		return true
	}
	info, err := os.Stat(root)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// pipedManifests returns what a pipe held, as one file.
func pipedManifests(root string) ([]manifestFile, error) {
	once, _ := pipes.LoadOrStore(root, sync.OnceValues(func() (manifestFile, error) { return readPipe(root) }))
	file, err := once.(func() (manifestFile, error))()
	if err != nil {
		return nil, fmt.Errorf("manifests: %w", err)
	}
	return []manifestFile{file}, nil
}

func readPipe(path string) (file manifestFile, err error) {
	pipe := os.Stdin
	if path == config.StandardInput {
		path = "standard input"
		if info, err := pipe.Stat(); err == nil && info.Mode()&fs.ModeCharDevice != 0 {
			return file, errors.New("nothing is piped to standard input: try helm template CHART | muster --manifests -")
		}
	} else {
		if pipe, err = os.Open(path); err != nil {
			return file, err
		}
		defer pipe.Close()
	}
	text, err := userfile.ReadOpenText(pipe, maxManifestBytes)
	return manifestFile{path: path, size: int64(len(text)), piped: text}, err
}

// findManifests returns the file at root, or the YAML and JSON files in and
// below that folder, in order. Hidden ones are an editor's or a ConfigMap's own.
func findManifests(root string) ([]manifestFile, error) {
	var files []manifestFile
	var size int64
	add := func(path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		files = append(files, manifestFile{path: path, size: info.Size()})
		if size += info.Size(); size > maxManifestBytes || len(files) > maxManifestFiles {
			return fmt.Errorf("%s is past the limit of %d MiB and %d files in all", path, maxManifestBytes>>20, maxManifestFiles)
		}
		return nil
	}

	info, err := os.Stat(root)
	switch {
	case err != nil:
	case !info.IsDir():
		err = add(root)
	default:
		entries := 0
		err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			if entries++; entries > maxFolderEntries {
				return fmt.Errorf("%s has more than the limit of %d files and folders of any kind", root, maxFolderEntries)
			}
			switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
			case err != nil:
				return err
			case hidden && entry.IsDir():
				return fs.SkipDir
			case hidden, entry.IsDir(), !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
				return nil
			}
			return add(filepath.Join(root, path))
		})
	}
	if err != nil {
		return nil, fmt.Errorf("manifests: %w", err)
	}
	return files, nil
}
