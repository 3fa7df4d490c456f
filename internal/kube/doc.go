// Package kube has the API types and constants that the server reads, without their methods.
//
// A program that imports k8s.io/api/core/v1 links the encoders of all of its 240 types, which is 4 MB. So the server
// imports neither that nor api/v1alpha1, which does. hack/generate-kube writes these types from theirs.
//
// They have every field, so that a manifest is checked as the API server checks it, and are only for decoding.
// A field of any string type, or of a pointer to one, is a plain string.
package kube
