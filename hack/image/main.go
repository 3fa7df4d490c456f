// Command image builds Muster's container image with no daemon and no base image, and writes it to
// a file or pushes it. The same source, version and Go release always give the same bytes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("image", flag.ContinueOnError)
	var (
		imageName = flags.String("name", "", "the image's `HOST/PATH:TAG`")
		file      = flags.String("write", "", "write an archive to `FILE`")
		push      = flags.Bool("push", false, "push to the registry in the name")
		list      = flags.String("platforms", "linux/"+runtime.GOARCH, "a `LIST` such as linux/amd64,linux/arm64")
		source    = flags.String("source", "../..", "the `FOLDER` of Muster's module")
		version   = flags.String("version", "dev", "the `VERSION` that the program reports")
		operator  = flags.Bool("operator", false, "build the operator's image in place of the server's")
		root      = flags.String("root", "", "pack the files in `FOLDER` in place of Muster")
	)
	if err := flags.Parse(args); err != nil {
		return err
	}
	tag, err := parseName(*imageName)
	if err != nil {
		return err
	}
	platforms, err := parsePlatforms(*list)
	switch {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case *operator && *root != "":
		return errors.New("give either -operator or -root")
	case *push == (*file != ""):
		return errors.New("give either -write or -push")
	case len(platforms) > 1 && (*file != "" || *root != ""):
		return errors.New("-write and -root take one platform")
	case *version == "" || strings.ContainsAny(*version, " \t\n'\""):
		return fmt.Errorf("the version %q must be one word, without quotes", *version)
	}

	images := make([]v1.Image, len(platforms))
	for i, platform := range platforms {
		switch {
		case *root != "":
			images[i], err = folderImage(*root, platform)
		case *operator:
			images[i], err = operatorImage(ctx, *source, *version, platform)
		default:
			images[i], err = musterImage(ctx, *source, *version, platform)
		}
		if err != nil {
			return err
		}
	}
	if *push {
		digest, err := pushIndex(ctx, tag, images)
		if err == nil {
			fmt.Fprintf(out, "Pushed %s@%s\n", tag, digest)
		}
		return err
	}
	if err = writeArchive(*file, tag, images[0]); err == nil {
		fmt.Fprintf(out, "Wrote %s to %s\n", tag, *file)
	}
	return err
}

// parseName assumes neither a registry nor a tag, so that a slip never pushes to a public one. Like
// the container runtimes, and unlike the library, it takes a bare "localhost" for a host.
func parseName(text string) (name.Tag, error) {
	tag, err := name.NewTag(text, name.WithDefaultRegistry(""), name.WithDefaultTag(""))
	if err != nil || tag.TagStr() == "" || tag.RegistryStr() == "" && !strings.HasPrefix(text, "localhost/") {
		return tag, fmt.Errorf("the name %q is not of the form HOST/PATH:TAG, such as registry.example/muster:1.0", text)
	}
	return tag, nil
}

func parsePlatforms(list string) (platforms []v1.Platform, err error) {
	seen := map[string]bool{}
	for text := range strings.SplitSeq(list, ",") {
		arch, ok := strings.CutPrefix(strings.TrimSpace(text), "linux/")
		if !ok || arch == "" || strings.Contains(arch, "/") {
			return nil, fmt.Errorf("the platform %q is not of the form linux/GOARCH", text)
		}
		platform := v1.Platform{OS: "linux", Architecture: arch}
		if arch == "arm" {
			platform.Variant = "v7"
		}
		if !seen[arch] {
			seen[arch], platforms = true, append(platforms, platform)
		}
	}
	return platforms, nil
}
