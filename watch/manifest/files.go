package manifest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Limits on manifests. Parsing YAML takes some thirty times the memory of its text.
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
		files = append(files, manifestFile{path, info.Size()})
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
