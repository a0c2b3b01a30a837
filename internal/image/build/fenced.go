package build

// FencedCommand is the first argument with which this program starts itself, in order to call ExecFenced.
const FencedCommand = "__fenced"
