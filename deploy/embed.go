package deploy

import "embed"

// Files are the manifests from which the operator makes its objects, so that they have one source.
//
//go:embed base components node-cleanup
var Files embed.FS
