package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// epoch stands for every time in an image, so that a rebuild gives the same digest.
var epoch = time.Unix(0, 0).UTC()

// entry is a file of an image. All belong to root.
type entry struct {
	tar.Header
	content []byte
}

func regular(path string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode, Size: int64(len(content))}, content}
}

func folder(path string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o755}}
}

func symlink(path, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target, Mode: 0o777}}
}

// assemble makes an image of one layer.
func assemble(platform v1.Platform, config v1.Config, entries []entry) (v1.Image, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		e.ModTime = epoch
		if err := w.WriteHeader(&e.Header); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, err)
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant,
		Created: v1.Time{Time: epoch}, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
}

// folderImage packs a folder of programs, for the tests on a real node.
func folderImage(dir string, platform v1.Platform) (v1.Image, error) {
	var entries []entry
	root := os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case d.IsDir():
			entries = append(entries, folder(path))
		case d.Type() == fs.ModeSymlink:
			var target string
			target, err = fs.ReadLink(root, path)
			entries = append(entries, symlink(path, target))
		default:
			var content []byte
			content, err = fs.ReadFile(root, path)
			entries = append(entries, regular(path, 0o755, content))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", dir, err)
	}
	return assemble(platform, v1.Config{Env: []string{"PATH=/bin"}, WorkingDir: "/"}, entries)
}
