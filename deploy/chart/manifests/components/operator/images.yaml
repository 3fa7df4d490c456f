# An overlay's `images` then renames the server's image too, which the operator has in a variable.
images:
- {kind: Deployment, path: "spec/template/spec/containers[]/env[]/value"}
